/* The views that are a table of weights: hotspots, top-down and modules. */
#include "client/query/event_weights.h"
#include "client/query/ranking.h"
#include "client/view/event_columns.h"
#include "client/view/views.h"

#define TEXT_ROWS 40
#define OVERVIEW_ROWS 15
/* What a call needs to be in a text tree, and a module to have its advice in text. */
#define LEAST_SHARE 0.005

/* Each of these makes four columns or cells: self and total, each with its share. */
#define WEIGHT_COLUMNS(selection)                                                                  \
    weight_column(selection, false), {"self_percent", "%", COLUMN_PERCENT},                        \
        weight_column(selection, true),                                                            \
    {                                                                                              \
        "total_percent", "%", COLUMN_PERCENT                                                       \
    }
#define WEIGHT_CELLS(selection, row)                                                               \
    weight_cell(selection, (row)->self), share_cell(selection, (row)->self),                       \
        weight_cell(selection, (row)->total), share_cell(selection, (row)->total)

/* And these two: the waiting in it, and that with its callees'. */
#define WAIT_COLUMNS(query, selection)                                                             \
    wait_column(query, selection, false), wait_column(query, selection, true)
#define WAIT_CELLS(row)                                                                            \
    {.decimal = (row)->self_wait_s},                                                               \
    {                                                                                              \
        .decimal = (row)->wait_s                                                                   \
    }

static struct column wait_column(const struct query *query, const struct selection *selection,
                                 bool total)
{
    if (!query->profile->has_waits || !selection->in_seconds)
        return (struct column){NULL, NULL, COLUMN_DECIMAL};
    bool in_text = total && !g_str_equal(selection->metric, "wait");
    return (struct column){total ? "wait_s" : "self_wait_s", in_text ? "Wait s" : NULL,
                           COLUMN_DECIMAL};
}

static struct column weight_column(const struct selection *selection, bool total)
{
    static const struct column columns[2][2] = {
        {{"self", "Self", COLUMN_COUNT}, {"total", "Total", COLUMN_COUNT}},
        {{"self_s", "Self s", COLUMN_DECIMAL}, {"total_s", "Total s", COLUMN_DECIMAL}},
    };
    return columns[selection->in_seconds][total];
}

static struct cell weight_cell(const struct selection *selection, double weight)
{
    return selection->in_seconds ? (struct cell){.decimal = weight} : count_cell(weight);
}

static struct cell share_cell(const struct selection *selection, double weight)
{
    return (struct cell){.decimal = selection->total > 0 ? 100 * weight / selection->total : 0};
}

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

static void print_functions(const struct query *query, const struct view_options *options,
                            const struct weighed_tree *weighed, const struct ranking *ranking,
                            bool as_tree)
{
    const struct selection *selection = &weighed->selection;
    const struct column columns[] = {
        {as_tree ? "depth" : NULL, NULL, COLUMN_COUNT},
        {"function", "Function", COLUMN_FUNCTION},
        {"module", NULL, COLUMN_TEXT},
        WEIGHT_COLUMNS(selection),
        WAIT_COLUMNS(query, selection),
        {"inlined", NULL, COLUMN_FLAG},
    };
    struct wide_table wide = {0};
    wide_add_columns(&wide, columns, COUNT_OF(columns));
    wide_add_event_columns(&wide, query, NULL);
    VEC_PUSH(&wide.columns, {NULL, "Module", COLUMN_TEXT});
    wide_begin(&wide, options->out, options->format);
    VEC_FOREACH(row, &ranking->rows) {
        const struct frame *frame = &weighed->tree.frames.items[row->frame];
        const char *module = view_module_name(query, frame);
        const struct cell cells[] = {
            {.count = row->depth},
            {.text = frame->function, .indent = row->depth, .inlined = row->inlined},
            {.text = module},
            WEIGHT_CELLS(selection, row),
            WAIT_CELLS(row),
            {.count = row->inlined},
        };
        wide_add_cells(&wide, cells, COUNT_OF(cells));
        wide_add_events(&wide, weighed_events(weighed, as_tree ? row->call : row->frame),
                        weighed->event_count);
        VEC_PUSH(&wide.cells, {.text = frame->module == NO_MODULE ? "" : module});
        wide_end_row(&wide);
    }
    wide_end(&wide);
}

/* [truncated] stands for callers that are unknown, and is nothing to rank. */
static struct ranking rank_frames(const struct call_tree *tree)
{
    struct ranking ranking = ranking_by_frame(tree);
    size_t kept = 0;
    VEC_FOREACH(row, &ranking.rows) {
        if (row->self > 0 || row->self_wait_s > 0 ||
            tree->frames.items[row->frame].module != NO_MODULE)
            ranking.rows.items[kept++] = *row;
    }
    ranking.rows.count = kept;
    return ranking;
}

static struct error *print_hotspots(const struct query *query, const struct view_options *options,
                                    size_t text_rows)
{
    AUTO(weighed_tree_deinit) struct weighed_tree weighed;
    TRY(weighed_tree_init(&weighed, query, GROUP_BY_FUNCTION, WEIGH_FRAMES));
    AUTO(ranking_deinit) struct ranking ranking = rank_frames(&weighed.tree);
    size_t all = ranking.rows.count;
    ranking.rows.count = MIN(all, view_row_limit(options, text_rows));
    print_functions(query, options, &weighed, &ranking, false);
    view_print_footnote(options, ranking.rows.count, all);
    return NULL;
}

struct error *view_hotspots(const struct query *query, const struct view_options *options)
{
    return print_hotspots(query, options, TEXT_ROWS);
}

struct error *view_overview(const struct query *query, const struct view_options *options)
{
    if (options->format == FORMAT_TEXT) {
        TRY(view_summary(query, options));
        fputc('\n', options->out);
        const char *analysis = query->profile->streams.items[0].header->analysis;
        if (*analysis && query->profile->metrics.count > METRIC_FIRST_EVENT)
            return (g_str_equal(analysis, "uarch") ? view_uarch : view_memory)(query, options);
    }
    return print_hotspots(query, options, OVERVIEW_ROWS);
}

struct error *view_top_down(const struct query *query, const struct view_options *options)
{
    AUTO(weighed_tree_deinit) struct weighed_tree weighed;
    TRY(weighed_tree_init(&weighed, query, GROUP_BY_FUNCTION, WEIGH_CALLS));
    bool pruned = options->format == FORMAT_TEXT && !options->limit;
    AUTO(ranking_deinit)
    struct ranking ranking = ranking_top_down(&weighed.tree, view_row_limit(options, SIZE_MAX),
                                              pruned ? LEAST_SHARE : 0);
    print_functions(query, options, &weighed, &ranking, true);
    view_print_footnote(options, ranking.rows.count, weighed.tree.calls.count - 1);
    return NULL;
}

struct error *view_modules(const struct query *query, const struct view_options *options)
{
    AUTO(weighed_tree_deinit) struct weighed_tree weighed;
    TRY(weighed_tree_init(&weighed, query, GROUP_BY_MODULE, WEIGH_FRAMES));
    AUTO(ranking_deinit) struct ranking ranking = rank_frames(&weighed.tree);
    const struct column columns[] = {
        {"module", NULL, COLUMN_TEXT},           WEIGHT_COLUMNS(&weighed.selection),
        WAIT_COLUMNS(query, &weighed.selection), {NULL, "Module", COLUMN_TEXT},
        {"symbols", "Symbols", COLUMN_TEXT},     {"origin", "From", COLUMN_TEXT},
        {"advice", "To improve", COLUMN_NOTE},   {"path", NULL, COLUMN_TEXT},
    };
    struct wide_table wide = {0};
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
            WEIGHT_CELLS(&weighed.selection, row),
            WAIT_CELLS(row),
            {.text = view_module_name(query, frame)},
            {.text = found.symbols},
            {.text = found.origin},
            {.text = found.advice},
            {.text = real ? query->profile->modules.items[frame->module].path : ""},
        };
        wide_add_cells(&wide, cells, COUNT_OF(cells));
        wide_add_events(&wide, weighed_events(&weighed, row->frame), weighed.event_count);
        wide_end_row(&wide);
    }
    wide_end(&wide);
    view_print_footnote(options, shown, ranking.rows.count);
    return NULL;
}
