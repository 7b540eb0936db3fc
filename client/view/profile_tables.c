/* The views that are a flat table of weights: hotspots and modules. */
#include "client/view/function_table.h"

#define TEXT_ROWS 40
#define OVERVIEW_ROWS 15

const char *view_module_name(const struct query *query, const struct frame *frame)
{
    return frame->module == NO_MODULE ? frame->function
                                      : query->profile->modules.items[frame->module].name;
}

size_t view_row_limit(const struct view_options *options, size_t in_text)
{
    return options->limit ?: options->format == FORMAT_TEXT ? in_text : SIZE_MAX;
}

void view_print_footnote(const struct view_options *options, size_t shown, size_t all)
{
    if (options->format != FORMAT_TEXT)
        return;
    if (!all)
        fputs("(no samples)\n", options->out);
    else if (shown < all)
        fprintf(options->out, "(%zu more; see --limit)\n", all - shown);
}

struct sorting {
    const struct query *query;
    const struct frame *frames;
    enum sort_order order;
    bool by_module;
};

static int descending(double a, double b)
{
    return (a < b) - (a > b);
}

static int compare_ranked(const void *left, const void *right, void *context)
{
    const struct ranked *a = left, *b = right;
    const struct sorting *sorting = context;
    const struct frame *first = &sorting->frames[a->frame], *second = &sorting->frames[b->frame];
    int order = 0;
    if (sorting->order == SORT_TOTAL)
        order = descending(a->total, b->total) ?: descending(a->self, b->self);
    else if (sorting->order == SORT_WAIT)
        order = descending(a->self_wait_s, b->self_wait_s) ?: descending(a->wait_s, b->wait_s);
    if (!order && !sorting->by_module)
        order = strcmp(first->function, second->function);
    return order
               ?: strcmp(view_module_name(sorting->query, first),
                         view_module_name(sorting->query, second));
}

/* [truncated] stands for callers that are unknown, and is nothing to rank. */
static struct ranking rank_frames(const struct query *query, const struct view_options *options,
                                  const struct call_tree *tree, bool by_module)
{
    struct ranking ranking = ranking_by_frame(tree);
    size_t kept = 0;
    VEC_FOREACH(row, &ranking.rows) {
        if (row->self > 0 || row->self_wait_s > 0 ||
            tree->frames.items[row->frame].module != NO_MODULE)
            ranking.rows.items[kept++] = *row;
    }
    ranking.rows.count = kept;
    if (options->sort > SORT_SELF)
        qsort_r(ranking.rows.items, kept, sizeof(struct ranked), compare_ranked,
                &(struct sorting){query, tree->frames.items, options->sort, by_module});
    return ranking;
}

static struct error *print_hotspots(const struct query *query, const struct view_options *options,
                                    size_t text_rows)
{
    AUTO(weighed_tree_deinit) struct weighed_tree weighed;
    TRY(weighed_tree_init(&weighed, query, GROUP_BY_FUNCTION, WEIGH_FRAMES));
    AUTO(ranking_deinit) struct ranking ranking = rank_frames(query, options, &weighed.tree, false);
    size_t all = ranking.rows.count;
    ranking.rows.count = MIN(all, view_row_limit(options, text_rows));
    print_functions(query, options, &weighed, &ranking, LAYOUT_FLAT);
    view_print_footnote(options, ranking.rows.count, all);
    warn_of_few_samples(query, options, &weighed.selection);
    return NULL;
}

struct error *view_hotspots(const struct query *query, const struct view_options *options)
{
    return print_hotspots(query, options, TEXT_ROWS);
}

struct error *view_overview(const struct query *query, const struct view_options *options)
{
    struct view_options rest = *options;
    if (options->format == FORMAT_TEXT) {
        rest.warn = query->filter->focus ? rest.warn : NULL; /* the summary counts the samples */
        TRY(view_summary(query, options));
        fputc('\n', options->out);
        const char *analysis = first_stream(query)->header->analysis;
        if (*analysis && query->profile->metrics.count > METRIC_FIRST_EVENT)
            return (g_str_equal(analysis, "uarch") ? view_uarch : view_memory)(query, options);
    }
    return print_hotspots(query, &rest, OVERVIEW_ROWS);
}

struct error *view_modules(const struct query *query, const struct view_options *options)
{
    AUTO(weighed_tree_deinit) struct weighed_tree weighed;
    TRY(weighed_tree_init(&weighed, query, GROUP_BY_MODULE, WEIGH_FRAMES));
    AUTO(ranking_deinit) struct ranking ranking = rank_frames(query, options, &weighed.tree, true);
    const struct column columns[] = {
        {NULL, "Module", COLUMN_TEXT},   {"symbols", "Symbols", COLUMN_TEXT},
        {"origin", "From", COLUMN_TEXT}, {"advice", "To improve", COLUMN_NOTE},
        {"path", NULL, COLUMN_TEXT},
    };
    struct wide_table wide = {0};
    VEC_PUSH(&wide.columns, {"module", NULL, COLUMN_TEXT});
    add_weight_columns(&wide, &weighed.selection, options->sort == SORT_TOTAL);
    add_wait_columns(&wide, query, &weighed.selection);
    wide_add_columns(&wide, columns, COUNT_OF(columns));
    wide_add_event_columns(&wide, query, NULL);
    wide_begin(&wide, options->out, options->format);
    size_t shown = MIN(ranking.rows.count, view_row_limit(options, SIZE_MAX));
    for (const struct ranked *row = ranking.rows.items; wide.table.row_count < shown; row++) {
        const struct frame *frame = &weighed.tree.frames.items[row->frame];
        bool real = frame->module != NO_MODULE;
        struct module_names found =
            real ? names_of_module(query->names, frame->module) : (struct module_names){"", "", ""};
        if (options->format == FORMAT_TEXT && row->total < weighed.selection.total * LEAST_SHARE)
            found.advice = "";
        const struct cell cells[] = {
            {.text = view_module_name(query, frame)},
            {.text = found.symbols},
            {.text = found.origin},
            {.text = found.advice},
            {.text = real ? query->profile->modules.items[frame->module].path : ""},
        };
        VEC_PUSH(&wide.cells, cells[0]);
        add_weight_cells(&wide, &weighed.selection, row->self, row->total);
        add_wait_cells(&wide, row);
        wide_add_cells(&wide, cells, COUNT_OF(cells));
        wide_add_events(&wide, weighed_events(&weighed, row->frame), weighed.event_count);
        wide_end_row(&wide);
    }
    wide_end(&wide);
    view_print_footnote(options, shown, ranking.rows.count);
    warn_of_few_samples(query, options, &weighed.selection);
    return NULL;
}
