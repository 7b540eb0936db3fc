/* The views uarch and memory: each function's events, and what follows from them. */
#include "client/query/event_weights.h"
#include "client/query/ranking.h"
#include "client/query/ratios.h"
#include "client/view/event_columns.h"
#include "client/view/views.h"

#include <math.h>

#define TEXT_ROWS 20

struct analysis {
    const char *name;
    struct weighed_tree weighed;
    struct ranking ranking;
    VEC(const char *) events;
    VEC(const struct ratio *) ratios; /* those that the events allow */
};

static void analysis_deinit(struct analysis *analysis)
{
    weighed_tree_deinit(&analysis->weighed);
    ranking_deinit(&analysis->ranking);
    VEC_DEINIT(&analysis->events);
    VEC_DEINIT(&analysis->ratios);
}

static void choose_ratios(struct analysis *analysis, const struct profile *profile)
{
    AUTO_FREE double *ones = xcalloc(analysis->weighed.event_count, sizeof(*ones));
    for (size_t i = 0; i < analysis->weighed.event_count; i++) {
        const struct metric *metric = &profile->metrics.items[METRIC_FIRST_EVENT + i];
        /* One that never had a counter is unknown, and not zero. */
        VEC_PUSH(&analysis->events, metric->total.running > 0 ? metric->name : "");
        ones[i] = 1;
    }
    struct event_counts counts = {analysis->events.items, ones, analysis->events.count};
    for (const struct ratio *ratio = ratios; ratio->key; ratio++) {
        if (g_str_equal(ratio->analysis, analysis->name) && !isnan(ratio_value(ratio, &counts)))
            VEC_PUSH(&analysis->ratios, ratio);
    }
}

static int compare_scores(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return (a->total < b->total) - (a->total > b->total)
               ?: (a->self < b->self) - (a->self > b->self);
}

/* Keeps the functions with anything of their own, in order of their shares of the events if asked.
 */
static void choose_rows(struct analysis *analysis, const struct profile *profile, bool by_events)
{
    const struct weighed_tree *weighed = &analysis->weighed;
    __auto_type rows = &analysis->ranking.rows;
    size_t kept = 0;
    VEC_FOREACH(row, rows) {
        const double *events = weighed_events(weighed, row->frame);
        row->total = 0;
        for (size_t i = 0; i < weighed->event_count; i++) {
            if (events[i] > 0 && !profile->metrics.items[METRIC_FIRST_EVENT + i].is_part)
                row->total += events[i] / weighed->event_totals[i];
        }
        if (row->total > 0 || row->self > 0)
            rows->items[kept++] = *row;
    }
    rows->count = kept;
    if (by_events && kept)
        qsort(rows->items, kept, sizeof(*rows->items), compare_scores);
}

static void begin_table(struct wide_table *wide, const struct analysis *analysis,
                        const struct query *query, const struct view_options *options)
{
    bool in_seconds = analysis->weighed.selection.in_seconds;
    const struct column columns[] = {
        {"function", "Function", COLUMN_FUNCTION},
        {"module", NULL, COLUMN_TEXT},
        in_seconds ? (struct column){"self_s", "Self s", COLUMN_DECIMAL}
                   : (struct column){"self", "Self", COLUMN_COUNT},
    };
    wide_add_columns(wide, columns, COUNT_OF(columns));
    VEC_FOREACH(ratio, &analysis->ratios)
        VEC_PUSH(&wide->columns, {(*ratio)->key, (*ratio)->title,
                                  *(*ratio)->unit == '%' ? COLUMN_PERCENT : COLUMN_DECIMAL});
    bool ratios_suffice = analysis->ratios.count && g_str_equal(analysis->name, "uarch");
    wide_add_event_columns(wide, query, ratios_suffice ? "instructions" : NULL);
    wide_begin(wide, options->out, options->format);
}

static void print_table(const struct analysis *analysis, const struct query *query,
                        const struct view_options *options)
{
    const struct weighed_tree *weighed = &analysis->weighed;
    struct wide_table wide = {0};
    begin_table(&wide, analysis, query, options);
    size_t shown = MIN(analysis->ranking.rows.count, view_row_limit(options, TEXT_ROWS));
    for (size_t i = 0; i < shown; i++) {
        const struct ranked *row = &analysis->ranking.rows.items[i];
        const struct frame *frame = &weighed->tree.frames.items[row->frame];
        const struct cell cells[] = {
            {.text = frame->function, .inlined = row->inlined},
            {.text = view_module_name(query, frame)},
            weighed->selection.in_seconds ? (struct cell){.decimal = row->self}
                                          : count_cell(row->self),
        };
        wide_add_cells(&wide, cells, COUNT_OF(cells));
        struct event_counts counts = {analysis->events.items, weighed_events(weighed, row->frame),
                                      weighed->event_count};
        VEC_FOREACH(ratio, &analysis->ratios)
            VEC_PUSH(&wide.cells, {.decimal = ratio_value(*ratio, &counts)});
        wide_add_events(&wide, counts.values, counts.count);
        wide_end_row(&wide);
    }
    wide_end(&wide);
    view_print_footnote(options, shown, analysis->ranking.rows.count);
}

static struct error *print_analysis(const struct query *query, const struct view_options *options,
                                    const char *name, bool by_events)
{
    AUTO(analysis_deinit) struct analysis analysis = {.name = name};
    if (query->profile->metrics.count == METRIC_FIRST_EVENT)
        return error_new("this result has no events; record with --analysis %s", name);
    TRY(weighed_tree_init(&analysis.weighed, query, GROUP_BY_FUNCTION, WEIGH_FRAMES));
    analysis.ranking = ranking_by_frame(&analysis.weighed.tree);
    choose_ratios(&analysis, query->profile);
    choose_rows(&analysis, query->profile, by_events && !query->filter->metric);
    print_table(&analysis, query, options);
    if (options->format == FORMAT_TEXT && !by_events && !analysis.ratios.count)
        fputs("(no cycles per instruction: this result lacks the hardware events)\n", options->out);
    return NULL;
}

struct error *view_uarch(const struct query *query, const struct view_options *options)
{
    return print_analysis(query, options, "uarch", false);
}

struct error *view_memory(const struct query *query, const struct view_options *options)
{
    TRY(print_analysis(query, options, "memory", true));
    struct filter filter = *query->filter;
    filter.metric = NULL;
    VEC_FOREACH(metric, &query->profile->metrics) {
        if (g_str_equal(metric->name, "page-faults"))
            filter.metric = metric->name;
    }
    if (options->format != FORMAT_TEXT || !filter.metric)
        return NULL;
    fputs("\nPage faults by stack:\n", options->out);
    struct query faults = {query->profile, query->names, &filter};
    return view_top_down(&faults, options);
}
