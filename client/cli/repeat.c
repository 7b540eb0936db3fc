#include "client/cli/repeat.h"

#include "client/cli/console.h"
#include "client/cli/values.h"

#include <sys/ioctl.h>

#define MOST_RUNS 1000
#define FIRST_SIGNAL_STATUS 128

static char *given;

const GOptionEntry repeat_options[] = {
    OPTION_VALUE("repeat", 0, &given, "N", "record N runs into one result, for `sonde diff`"),
    G_OPTION_ENTRY_NULL,
};

struct error *repeat_read(const Pb__Start *start, uint32_t *runs)
{
    uint64_t count = 1;
    if (given)
        TRY(parse_number("--repeat", given, 1, MOST_RUNS, &count));
    *runs = (uint32_t)count;
    if (count > 1 && start->detach)
        return error_new("--repeat needs a client that stays; leave out --detach");
    return count > 1 && !start->launch && !start->duration_us
               ? error_new("--repeat needs each run to end; add -d, or give a command")
               : NULL;
}

/* Where standard input is, if each run can read it from there; else -1. */
static off_t mark_input(void)
{
    off_t offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    int waiting = 0;
    if (offset < 0 && !isatty(STDIN_FILENO) && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 &&
        waiting)
        console_notice("only the first run can read this pipe; redirect a file with <, and each "
                       "run reads all of it");
    return offset;
}

struct error *repeat_run(uint32_t runs, const struct remote_options *target, Pb__Start *start,
                         struct result *result, struct recording_outcome *outcome)
{
    off_t input = runs > 1 && start->launch ? mark_input() : -1;
    TRY(recording_run(target, start, result, outcome));
    uint32_t first_status = outcome->state.status;
    for (uint32_t done = 1; done < runs && !outcome->abandoned; done++) {
        uint32_t status = outcome->state.status;
        if (outcome->interrupted) {
            console_notice("stopped in run %u of %u", done, runs);
            break;
        }
        if (status != first_status || status > FIRST_SIGNAL_STATUS) {
            console_notice("stopped, as run %u of %u ended with status %u", done, runs, status);
            break;
        }
        if (input >= 0)
            lseek(STDIN_FILENO, input, SEEK_SET);
        start->stream = done;
        struct error *error = error_wrap(recording_run(target, start, result, outcome),
                                         "run %u of %u", done + 1, runs);
        if (outcome->state.begun) {
            TRY(error);
            continue;
        }
        result_remove_stream(result, done);
        outcome->state.begun = true;
        if (!outcome->state.exited || outcome->state.headed)
            return error;
        /* The command could not be run, and its status says so. */
        console_error(error);
        break;
    }
    return NULL;
}
