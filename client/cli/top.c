#include "client/cli/monitor.h"
#include "client/cli/recording.h"
#include "client/cli/rows.h"
#include "client/cli/target.h"
#include "client/cli/values.h"
#include "client/cli/what.h"
#include "client/store/cache.h"
#include "client/store/temporary.h"
#include "common/clock.h"

#define SHORTEST_NS (500 * NS_PER_MS)
#define LONGEST_NS (600 * NS_PER_S)

static struct {
    char *window, *interval, *frequency, *metric;
    gboolean own_code;
} given;

static const GOptionEntry top_options[] = {
    OPTION_VALUE("window", 0, &given.window, "DURATION", "how far to look back (default: 5)"),
    OPTION_VALUE("interval", 0, &given.interval, "DURATION", "how often to show it (default: 1)"),
    OPTION_VALUE("frequency", 'F', &given.frequency, "HZ", "samples a second (default: 999)"),
    OPTION_VALUE("metric", 0, &given.metric, "METRIC", "cpu (default), wait or wall"),
    OPTION_FLAG("own-code", 0, &given.own_code,
                "charge the kernel and system libraries to their caller"),
    G_OPTION_ENTRY_NULL,
};

static struct error *parse_span(const char *option, const char *text, uint64_t *us)
{
    uint64_t ns;
    TRY(parse_duration(option, text, &ns));
    *us = ns / NS_PER_US;
    return ns >= SHORTEST_NS && ns <= LONGEST_NS
               ? NULL
               : error_new("%s must be from 500ms to 10m, not '%s'", option, text);
}

static struct error *parse_options(struct monitor *monitor, Pb__Start *start)
{
    static const char *const metrics[] = {"cpu", "wait", "wall", NULL};
    size_t metric;
    uint64_t frequency = 0;
    TRY(parse_span("--window", given.window ?: "5", &monitor->window_us));
    TRY(parse_span("--interval", given.interval ?: "1", &monitor->interval_us));
    TRY(parse_choice("--metric", given.metric, metrics, &metric));
    if (given.frequency)
        TRY(parse_number("-F", given.frequency, 1, HIGHEST_FREQUENCY, &frequency));
    TRY(rows_read(&monitor->options));
    monitor->filter = (struct filter){.metric = metrics[metric], .own_code = given.own_code};
    start->frequency = (uint32_t)frequency;
    start->no_waits = !metric && monitor->options.sort != SORT_WAIT;
    start->segment_us = monitor->window_us;
    return NULL;
}

static struct error *run_top(struct invocation *invocation)
{
    AUTO(what_deinit) struct what what = {0};
    Pb__Start start = PB__START__INIT;
    struct remote_options target;
    AUTO(temporary_deinit) struct temporary temporary = {0};
    AUTO(monitor_deinit)
    struct monitor monitor = {.result = &temporary.result,
                              .options.out = invocation->launch ? stderr : stdout};
    TRY(target_options_read(invocation->operands[0], &target));
    TRY(what_read(&what, invocation->launch, &start));
    TRY(parse_options(&monitor, &start));

    /* Beside the cache, a binary is a link that takes no room and need not be hashed again. */
    g_autofree char *cache = cache_directory("");
    TRY(cache ? temporary_create_in(&temporary, cache) : temporary_create(&temporary));
    struct recording_outcome outcome;
    recording_watch(monitor_tick, &monitor);
    struct error *error = recording_run(&target, &start, &temporary.result, &outcome);
    recording_watch(NULL, NULL);
    if (error && !outcome.state.headed && outcome.state.exited)
        invocation->failure = (int)outcome.state.status;
    TRY(error);
    if (outcome.abandoned) {
        invocation->status = STATUS_INTERRUPTED;
        return NULL;
    }
    invocation->status = start.launch ? (int)outcome.state.status : STATUS_DONE;
    return monitor_finish(&monitor);
}

const struct command top_command = {
    .name = "top",
    .usage = "[TARGET] [options] (-p PID | --name PROGRAM | --cgroup PATH | -a | -- COMMAND...)",
    .summary = "show the hottest functions live",
    .details = "On a terminal the table is redrawn until q or Ctrl-C. Elsewhere one is printed at\n"
               "each interval. It leaves no result, and can run for as long as you like.\n",
    .examples = "sonde top user@host -p 4711\n"
                "sonde top user@host -a --group-by process,function\n"
                "sonde top user@host --name postgres --window 1m --interval 1m >> hotspots.log\n",
    .options = {what_options, top_options, row_options, target_options},
    .max_operands = 1,
    .launches = true,
    .run = run_top,
};
