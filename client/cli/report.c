#include "client/cli/reading.h"
#include "client/cli/rows.h"
#include "client/cli/values.h"
#include "client/view/views.h"

static struct {
    char *view, *format, *function, *functions;
} given;

static const GOptionEntry report_options[] = {
    OPTION_VALUE("view", 0, &given.view, "VIEW", "one of those above"),
    OPTION_VALUE("function", 0, &given.function, "NAME", "whose callers or callees to show"),
    OPTION_VALUE("format", 0, &given.format, "FORMAT", "text (default), csv or json"),
    OPTION_VALUE("functions", 0, &given.functions, "MODULE",
                 "list a module's functions, sampled or not"),
    G_OPTION_ENTRY_NULL,
};

static const struct {
    const char *name;
    view_fn *print;
} views[] = {
    {"summary", view_summary},
    {"hotspots", view_hotspots},
    {"top-down", view_top_down},
    {"bottom-up", view_bottom_up},
    {"callers", view_callers},
    {"callees", view_callees},
    {"modules", view_modules},
    {"waits", view_waits},
    {"locks", view_locks},
    {"threads", view_threads},
    {"concurrency", view_concurrency},
    {"system", view_system},
    {"timeline", view_timeline},
    {"uarch", view_uarch},
    {"memory", view_memory},
    {"tasks", view_tasks},
    {"marks", view_marks},
};

static struct error *view_neighbours(const struct query *query, const struct view_options *options)
{
    struct view_options unwarned = *options;
    unwarned.warn = NULL;
    TRY(view_callers(query, &unwarned));
    fputc('\n', options->out);
    return view_callees(query, options);
}

static struct error *check_sort(view_fn *view, enum sort_order order)
{
    bool is_flat = view == view_overview || view == view_hotspots || view == view_modules ||
                   view == view_groups;
    if (is_flat || order == SORT_DEFAULT || (view == view_bottom_up && order <= SORT_TOTAL))
        return NULL;
    return error_new(
        "--sort: this view has an order of its own; sort hotspots, modules or --group-by");
}

static struct error *choose_view(const struct view_options *options, view_fn **view)
{
    const char *names[COUNT_OF(views) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(views); i++)
        names[i] = views[i].name;
    size_t index;
    TRY(parse_choice("--view", given.view, names, &index));
    *view = given.view ? views[index].print : view_overview;
    if (options->group_by.count && *view != view_overview && *view != view_hotspots)
        return error_new("--group-by makes a table of its own; leave out --view");
    if (options->group_by.count)
        *view = view_groups;
    if (given.function && *view == view_overview && options->format == FORMAT_TEXT)
        *view = view_neighbours;
    else if (given.function && *view != view_callers && *view != view_callees)
        return error_new("--function needs --view callers or --view callees; to keep the stacks "
                         "that have a function, use --focus");
    return check_sort(*view, options->sort);
}

static struct error *run_report(struct invocation *invocation)
{
    size_t format;
    TRY(parse_choice("--format", given.format, format_names, &format));
    struct view_options options = {.out = stdout,
                                   .format = (enum format)format,
                                   .function = given.function,
                                   .warn = console_finalize_options().notice};
    TRY(rows_read(&options));
    view_fn *view;
    TRY(choose_view(&options, &view));
    AUTO(reading_deinit) struct reading reading = {0};
    TRY(reading_open_merged(&reading, invocation->operands));
    if (given.functions)
        return view_functions(&reading.profile, given.functions, &options);
    if (view == view_overview && reading.filter.slowest)
        view = view_slowest;
    return view(&reading.query, &options);
}

const struct command report_command = {
    .name = "report",
    .usage = "RESULT... [--view VIEW] [--format FORMAT] [FILTERS]",
    .summary = "show where the time went",
    .details =
        "With no --view: the summary and the hottest functions. Several results are merged.\n"
        "\n"
        "Views: summary, hotspots, top-down, bottom-up, callers, callees, modules;\n"
        "waits, locks, threads, concurrency; tasks, marks; system, timeline; uarch, memory.\n",
    .examples = "sonde report r000.sonde\n"
                "sonde report r000.sonde --view top-down --focus '^parse_'\n"
                "sonde report r000.sonde --view callers --function malloc\n"
                "sonde report r000.sonde --group-by thread,function --own-code\n"
                "sonde report r000.sonde --view hotspots --time 10-20 --format csv\n"
                "sonde report r000.sonde --task request --slowest 1%\n"
                "sonde report r000.sonde --view waits --thread worker\n"
                "sonde report r000.sonde --functions libc.so.6\n",
    .options = {report_options, row_options, filter_options},
    .min_operands = 1,
    .max_operands = UINT_MAX,
    .run = run_report,
};
