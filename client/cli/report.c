#include "client/cli/reading.h"
#include "client/cli/values.h"
#include "client/view/views.h"

static struct {
    char *view, *format, *limit, *functions;
} given;

static const GOptionEntry report_options[] = {
    OPTION_VALUE("view", 0, &given.view, "VIEW",
                 "summary, hotspots, top-down, modules, waits, locks, threads, "
                 "concurrency, tasks, marks, system, timeline, uarch or memory"),
    OPTION_VALUE("format", 0, &given.format, "FORMAT", "text (default), csv or json"),
    OPTION_VALUE("limit", 0, &given.limit, "N", "at most N rows; 0 for all"),
    OPTION_VALUE("functions", 0, &given.functions, "MODULE",
                 "list a module's functions, sampled or not"),
    G_OPTION_ENTRY_NULL,
};

static const char *const view_names[] = {
    "summary", "hotspots", "top-down", "modules", "waits", "locks", "threads", "concurrency",
    "system",  "timeline", "uarch",    "memory",  "tasks", "marks", NULL};
static view_fn *const views[] = {view_summary, view_hotspots, view_top_down, view_modules,
                                 view_waits,   view_locks,    view_threads,  view_concurrency,
                                 view_system,  view_timeline, view_uarch,    view_memory,
                                 view_tasks,   view_marks};

static struct error *run_report(struct invocation *invocation)
{
    size_t view, format;
    uint64_t limit = 0;
    TRY(parse_choice("--view", given.view, view_names, &view));
    TRY(parse_choice("--format", given.format, format_names, &format));
    if (given.limit)
        TRY(parse_number("--limit", given.limit, 0, UINT32_MAX, &limit));
    struct view_options options = {.out = stdout,
                                   .format = (enum format)format,
                                   .limit = given.limit && !limit ? SIZE_MAX : limit};

    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_open_merged(&reading, invocation->operands));
    if (given.functions)
        return view_functions(&reading.profile, given.functions, &options);
    if (!given.view && reading.filter.slowest)
        return view_slowest(&reading.query, &options);
    return (given.view ? views[view] : view_overview)(&reading.query, &options);
}

const struct command report_command = {
    .name = "report",
    .usage = "RESULT... [--view VIEW] [--format FORMAT] [FILTERS]",
    .summary = "show where the time went",
    .details = "With no --view: the summary and the hottest functions.\n",
    .examples = "sonde report r000.sonde\n"
                "sonde report r000.sonde --view top-down --focus '^parse_'\n"
                "sonde report r000.sonde --view hotspots --time 10-20 --format csv\n"
                "sonde report r000.sonde --task request --slowest 1%\n"
                "sonde report r000.sonde --view waits --thread worker\n"
                "sonde report r000.sonde --functions libc.so.6\n",
    .options = {report_options, filter_options},
    .min_operands = 1,
    .max_operands = UINT_MAX,
    .run = run_report,
};
