#include "client/cli/reading.h"
#include "client/cli/recording.h"
#include "client/cli/target.h"
#include "client/cli/values.h"
#include "client/store/temporary.h"
#include "client/view/snapshot.h"

#define FREQUENCY 999
/* The agent stops far sooner, unless it is of a release that knows no snapshots. */
#define LONGEST_US 3000000

static struct {
    char *pid, *format;
} given;

static const GOptionEntry stacks_options[] = {
    OPTION_VALUE("pid", 'p', &given.pid, "PID", "the process to look at"),
    OPTION_VALUE("format", 0, &given.format, "FORMAT", "text (default) or json"),
    G_OPTION_ENTRY_NULL,
};

static struct error *show(struct invocation *invocation, struct result *result, bool json)
{
    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_finalize(&reading, result));
    AUTO(snapshot_deinit) struct snapshot snapshot;
    TRY(snapshot_init(&snapshot, &reading.query));
    (json ? view_snapshot_json : view_snapshot_text)(&reading.query, &snapshot, stdout);
    if (snapshot.deadlocks.count)
        invocation->status = STATUS_VERDICT;
    else if (snapshot.hidden)
        return error_new("blocked threads are hidden, so a deadlock would not show: %s",
                         snapshot.hidden);
    return NULL;
}

static struct error *run_stacks(struct invocation *invocation)
{
    static const char *const formats[] = {"text", "json", NULL};
    struct remote_options target;
    size_t json;
    uint64_t number;
    TRY(target_options_read(invocation->operands[0], &target));
    TRY(parse_choice("--format", given.format, formats, &json));
    if (!given.pid)
        return error_new("no process was named; look it up on the target with `pgrep -a NAME`, "
                         "and give -p PID");
    TRY(parse_number("-p", given.pid, 1, INT32_MAX, &number));
    uint32_t pid = (uint32_t)number;
    Pb__Start start = PB__START__INIT;
    start.n_pids = 1;
    start.pids = &pid;
    start.frequency = FREQUENCY;
    start.duration_us = LONGEST_US;
    start.snapshot = start.no_children = start.no_waits = true;

    AUTO(temporary_deinit) struct temporary temporary;
    TRY(temporary_create(&temporary));
    struct recording_outcome outcome;
    TRY(recording_run(&target, &start, &temporary.result, &outcome));
    if (!outcome.interrupted)
        return show(invocation, &temporary.result, json);
    invocation->status = STATUS_INTERRUPTED;
    return NULL;
}

const struct command stacks_command = {
    .name = "stacks",
    .usage = "[TARGET] [options] -p PID",
    .summary = "show where every thread is now, and find deadlocks",
    .details = "Threads with the same stack are grouped. Blocked threads are neither woken nor\n"
               "stopped, and running ones are sampled for a moment. It leaves no result. The exit\n"
               "status is 1 if there is a deadlock among pthread mutexes.\n",
    .examples = "sonde stacks user@host -p 4711\n"
                "sonde stacks --via 'docker exec -i NAME' -p 1 --format json\n",
    .options = {stacks_options, target_options},
    .max_operands = 1,
    .run = run_stacks,
};
