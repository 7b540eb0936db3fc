#include "client/cli/events.h"
#include "client/cli/recording.h"
#include "client/cli/target.h"
#include "client/cli/values.h"
#include "client/cli/what.h"
#include "client/view/totals.h"

static struct {
    char *format, *output;
} given;

static const GOptionEntry stat_options[] = {
    OPTION_VALUE("format", 0, &given.format, "FORMAT", "text (default), csv or json"),
    OPTION_VALUE("output", 'o', &given.output, "FILE", "write the totals to this new file"),
    G_OPTION_ENTRY_NULL,
};

static struct error *count(struct invocation *invocation, const struct remote_options *target,
                           Pb__Start *start, const struct view_options *options)
{
    struct recording_outcome outcome;
    struct error *error = recording_run(target, start, NULL, &outcome);
    const struct recording *state = &outcome.state;
    if (state->totals)
        view_totals(state->totals, (double)state->elapsed_us / 1e6, options);
    else if (!error && !outcome.abandoned)
        error = error_new("the agent sent no totals; count again");
    pb__totals__free_unpacked(state->totals, NULL);
    if (error && !state->begun && state->exited)
        invocation->failure = (int)state->status;
    invocation->status = outcome.abandoned ? STATUS_INTERRUPTED : (int)state->status;
    return error;
}

static struct error *run_stat(struct invocation *invocation)
{
    AUTO(what_deinit) struct what what = {0};
    Pb__Start start = PB__START__INIT;
    struct remote_options target;
    size_t format;
    TRY(target_options_read(invocation->operands[0], &target));
    TRY(what_read(&what, invocation->launch, &start));
    TRY(events_read(&start));
    TRY(parse_choice("--format", given.format, format_names, &format));
    start.count_only = true;
    if (!start.n_events && !*start.analysis)
        start.analysis = "stat";

    struct view_options options = {.format = (enum format)format};
    options.out = given.output                            ? fopen(given.output, "wxe")
                  : start.launch && format == FORMAT_TEXT ? stderr
                                                          : stdout;
    if (!options.out)
        return error_advise(error_errno("cannot create %s", given.output), "give -o another path");
    struct error *error = count(invocation, &target, &start, &options);
    if (given.output && ftell(options.out) == 0)
        unlink(given.output);
    if (given.output && fclose(options.out) != 0 && !error)
        error = error_advise(error_errno("cannot write %s", given.output), "give -o another path");
    return error;
}

const struct command stat_command = {
    .name = "stat",
    .usage = "[TARGET] [options] (-p PID | --name PROGRAM | --cgroup PATH | -a | -- COMMAND...)",
    .summary = "count events, without sampling",
    .details =
        "An event is one of these, and may end in :u (user mode), :k (kernel) or :p (precise):\n"
        "  hardware    cycles, instructions, branches, branch-misses, cache-misses, ...\n"
        "  cache       L1-dcache-load-misses, LLC-loads, dTLB-store-misses, ...\n"
        "  software    page-faults, major-faults, context-switches, task-clock, ...\n"
        "  tracepoint  syscalls:sys_enter_fsync, sched:sched_wakeup, ... (as root)\n"
        "  sysfs       mem-loads, cpu/event=0xd1,umask=0x20/, msr/tsc/, ...\n"
        "  libpfm4     MEM_LOAD_RETIRED:L3_MISS, ... (for the target's processor)\n"
        "  raw         r20d1\n"
        "With a command, text goes to stderr, and the exit status is the command's.\n",
    .examples = "sonde stat user@host -p 4711 -d 10\n"
                "sonde stat -e instructions:u,page-faults -- make -j8\n"
                "sonde stat root@host -a -d 5 --analysis uarch --format json\n",
    .options = {what_options, event_options, stat_options, target_options},
    .max_operands = 1,
    .launches = true,
    .run = run_stat,
};
