/* The views that are a table of weights: hotspots, top-down and modules. */
#include "client/query/ranking.h"
#include "client/view/views.h"

#include <math.h>

#define TEXT_ROWS 40
#define OVERVIEW_ROWS 15
/* What a call needs to be in a text tree, and a module to have its advice in text. */
#define LEAST_SHARE 0.005

struct weighed_tree {
    struct selection selection;
    struct call_tree tree;
};

static struct error *weighed_tree_init(struct weighed_tree *weighed, const struct query *query,
                                       enum grouping grouping)
{
    *weighed = (struct weighed_tree){0};
    TRY(selection_init(&weighed->selection, query));
    call_tree_init(&weighed->tree, query, &weighed->selection, grouping);
    return NULL;
}

static void weighed_tree_deinit(struct weighed_tree *weighed)
{
    selection_deinit(&weighed->selection);
    call_tree_deinit(&weighed->tree);
}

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
    return selection->in_seconds ? (struct cell){.decimal = weight}
                                 : (struct cell){.count = (uint64_t)fmin(round(weight), 0x1p63)};
}

static struct cell share_cell(const struct selection *selection, double weight)
{
    return (struct cell){.decimal = selection->total > 0 ? 100 * weight / selection->total : 0};
}

static const char *module_name(const struct query *query, const struct frame *frame)
{
    return frame->module == NO_MODULE ? frame->function
                                      : query->profile->modules.items[frame->module].name;
}

static size_t row_limit(const struct view_options *options, size_t in_text)
{
    return options->limit ?: options->format == FORMAT_TEXT ? in_text : SIZE_MAX;
}

static void print_footnote(const struct view_options *options, size_t shown, size_t all)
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
        {NULL, "Module", COLUMN_TEXT},
        {"inlined", NULL, COLUMN_FLAG},
    };
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    VEC_FOREACH(row, &ranking->rows) {
        const struct frame *frame = &weighed->tree.frames.items[row->frame];
        const char *module = module_name(query, frame);
        table_add(&table,
                  (struct cell[]){
                      {.count = row->depth},
                      {.text = frame->function, .indent = row->depth, .inlined = row->inlined},
                      {.text = module},
                      WEIGHT_CELLS(selection, row),
                      {.text = frame->module == NO_MODULE ? "" : module},
                      {.count = row->inlined},
                  });
    }
    table_end(&table);
}

/* [truncated] stands for callers that are unknown, and is nothing to rank. */
static struct ranking rank_frames(const struct call_tree *tree)
{
    struct ranking ranking = ranking_by_frame(tree);
    size_t kept = 0;
    VEC_FOREACH(row, &ranking.rows) {
        if (row->self > 0 || tree->frames.items[row->frame].module != NO_MODULE)
            ranking.rows.items[kept++] = *row;
    }
    ranking.rows.count = kept;
    return ranking;
}

static struct error *print_hotspots(const struct query *query, const struct view_options *options,
                                    size_t text_rows)
{
    AUTO(weighed_tree_deinit) struct weighed_tree weighed;
    TRY(weighed_tree_init(&weighed, query, GROUP_BY_FUNCTION));
    AUTO(ranking_deinit) struct ranking ranking = rank_frames(&weighed.tree);
    size_t all = ranking.rows.count;
    ranking.rows.count = MIN(all, row_limit(options, text_rows));
    print_functions(query, options, &weighed, &ranking, false);
    print_footnote(options, ranking.rows.count, all);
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
    }
    return print_hotspots(query, options, OVERVIEW_ROWS);
}

struct error *view_top_down(const struct query *query, const struct view_options *options)
{
    AUTO(weighed_tree_deinit) struct weighed_tree weighed;
    TRY(weighed_tree_init(&weighed, query, GROUP_BY_FUNCTION));
    bool pruned = options->format == FORMAT_TEXT && !options->limit;
    AUTO(ranking_deinit)
    struct ranking ranking = ranking_top_down(&weighed.tree, row_limit(options, SIZE_MAX),
                                              pruned ? weighed.selection.total * LEAST_SHARE : 0);
    print_functions(query, options, &weighed, &ranking, true);
    print_footnote(options, ranking.rows.count, weighed.tree.calls.count - 1);
    return NULL;
}

struct error *view_modules(const struct query *query, const struct view_options *options)
{
    AUTO(weighed_tree_deinit) struct weighed_tree weighed;
    TRY(weighed_tree_init(&weighed, query, GROUP_BY_MODULE));
    AUTO(ranking_deinit) struct ranking ranking = rank_frames(&weighed.tree);
    const struct column columns[] = {
        {"module", NULL, COLUMN_TEXT},   WEIGHT_COLUMNS(&weighed.selection),
        {NULL, "Module", COLUMN_TEXT},   {"symbols", "Symbols", COLUMN_TEXT},
        {"origin", "From", COLUMN_TEXT}, {"advice", "To improve", COLUMN_NOTE},
        {"path", NULL, COLUMN_TEXT},
    };
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    size_t shown = MIN(ranking.rows.count, row_limit(options, SIZE_MAX));
    for (const struct ranked *row = ranking.rows.items; table.row_count < shown; row++) {
        const struct frame *frame = &weighed.tree.frames.items[row->frame];
        bool real = frame->module != NO_MODULE;
        struct module_names found =
            real ? names_of_module(query->names, frame->module) : (struct module_names){"", "", ""};
        if (options->format == FORMAT_TEXT && row->total < weighed.selection.total * LEAST_SHARE)
            found.advice = "";
        table_add(&table,
                  (struct cell[]){
                      {.text = module_name(query, frame)},
                      WEIGHT_CELLS(&weighed.selection, row),
                      {.text = module_name(query, frame)},
                      {.text = found.symbols},
                      {.text = found.origin},
                      {.text = found.advice},
                      {.text = real ? query->profile->modules.items[frame->module].path : ""},
                  });
    }
    table_end(&table);
    print_footnote(options, shown, ranking.rows.count);
    return NULL;
}
