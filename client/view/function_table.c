#include "client/view/function_table.h"

#include "client/query/function.h"
#include "client/query/sampling.h"
#include "client/view/text.h"

#include <inttypes.h>

#define ROOMY_WIDTH 100

void add_weight_columns(struct wide_table *wide, const struct selection *selection, bool by_total)
{
    bool seconds = selection->in_seconds;
    const char *error = selection->grain > 0 ? "+/-" : NULL;
    const struct column columns[] = {
        seconds ? (struct column){"self_s", "Self s", COLUMN_DECIMAL}
                : (struct column){"self", "Self", COLUMN_COUNT},
        {"self_percent", "%", COLUMN_PERCENT},
        {"self_error_percent", by_total ? NULL : error, COLUMN_MEASURE},
        seconds ? (struct column){"total_s", "Total s", COLUMN_DECIMAL}
                : (struct column){"total", "Total", COLUMN_COUNT},
        {"total_percent", "%", COLUMN_PERCENT},
        {"total_error_percent", by_total ? error : NULL, COLUMN_MEASURE},
    };
    wide_add_columns(wide, columns, COUNT_OF(columns));
}

static void add_weight(struct wide_table *wide, const struct selection *selection, double weight)
{
    double share = selection->total > 0 ? weight / selection->total : 0;
    const struct cell cells[] = {
        selection->in_seconds ? (struct cell){.decimal = weight} : count_cell(weight),
        {.decimal = 100 * share},
        {.decimal = 100 * sampling_error(selection, share)},
    };
    wide_add_cells(wide, cells, COUNT_OF(cells));
}

void add_weight_cells(struct wide_table *wide, const struct selection *selection, double self,
                      double total)
{
    add_weight(wide, selection, self);
    add_weight(wide, selection, total);
}

void add_wait_columns(struct wide_table *wide, const struct query *query,
                      const struct selection *selection)
{
    bool known = query->profile->has_waits && selection->in_seconds;
    bool in_text = known && !g_str_equal(selection->metric, "wait");
    VEC_PUSH(&wide->columns, {known ? "self_wait_s" : NULL, NULL, COLUMN_DECIMAL});
    VEC_PUSH(&wide->columns, {known ? "wait_s" : NULL, in_text ? "Wait s" : NULL, COLUMN_DECIMAL});
}

void add_wait_cells(struct wide_table *wide, const struct ranked *row)
{
    VEC_PUSH(&wide->cells, {.decimal = row->self_wait_s});
    VEC_PUSH(&wide->cells, {.decimal = row->wait_s});
}

static void begin_functions(struct wide_table *wide, const struct query *query,
                            const struct view_options *options, const struct selection *selection,
                            enum layout_of_rows layout)
{
    static const char *const titles[] = {"Function", "Function", "Function and callers",
                                         "Function and callers", "Function and callees"};
    bool by_self = layout == LAYOUT_FLAT || layout == LAYOUT_BOTTOM_UP;
    VEC_PUSH(&wide->columns, {layout == LAYOUT_FLAT ? NULL : "depth", NULL, COLUMN_COUNT});
    VEC_PUSH(&wide->columns, {"function", titles[layout], COLUMN_FUNCTION});
    VEC_PUSH(&wide->columns, {"module", NULL, COLUMN_TEXT});
    bool by_total = !by_self || options->sort == SORT_TOTAL;
    size_t self = wide->columns.count;
    add_weight_columns(wide, selection, by_total);
    /* A tree needs the room more than the second weight does, whose share is still there. */
    if (layout != LAYOUT_FLAT && terminal_of(options->out).width < ROOMY_WIDTH)
        wide->columns.items[by_total ? self : (self + wide->columns.count) / 2].title = NULL;
    add_wait_columns(wide, query, selection);
    VEC_PUSH(&wide->columns, {"inlined", NULL, COLUMN_FLAG});
    if (layout <= LAYOUT_TOP_DOWN)
        wide_add_event_columns(wide, query, NULL);
    VEC_PUSH(&wide->columns, {NULL, "Module", COLUMN_TEXT});
    wide_begin(wide, options->out, options->format);
}

void print_functions(const struct query *query, const struct view_options *options,
                     const struct weighed_tree *weighed, const struct ranking *ranking,
                     enum layout_of_rows layout)
{
    struct wide_table wide = {0};
    begin_functions(&wide, query, options, &weighed->selection, layout);
    VEC_FOREACH(row, &ranking->rows) {
        const struct frame *frame = &weighed->tree.frames.items[row->frame];
        const char *module = view_module_name(query, frame);
        VEC_PUSH(&wide.cells, {.count = row->depth});
        VEC_PUSH(&wide.cells,
                 {.text = frame->function, .indent = row->depth, .inlined = row->inlined});
        VEC_PUSH(&wide.cells, {.text = module});
        add_weight_cells(&wide, &weighed->selection, row->self, row->total);
        add_wait_cells(&wide, row);
        VEC_PUSH(&wide.cells, {.count = row->inlined});
        if (layout <= LAYOUT_TOP_DOWN)
            wide_add_events(&wide,
                            weighed_events(weighed, layout == LAYOUT_FLAT ? row->frame : row->call),
                            weighed->event_count);
        VEC_PUSH(&wide.cells, {.text = frame->module == NO_MODULE ? "" : module});
        wide_end_row(&wide);
    }
    wide_end(&wide);
}

static bool explain_focus(const struct query *query, const struct view_options *options)
{
    const char *pattern = g_regex_get_pattern(query->filter->focus);
    pattern += *pattern == '^';
    size_t length = strspn(pattern, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_:");
    if (!length || pattern[length + (pattern[length] == '$')])
        return false;
    g_autofree char *name = g_strndup(pattern, length);
    AUTO(functions_deinit) struct functions functions;
    struct error *absence = functions_find(&functions, query, name);
    if (!absence)
        return false;
    options->warn(absence->message);
    error_destroy(absence);
    return true;
}

void warn_of_few_samples(const struct query *query, const struct view_options *options,
                         const struct selection *selection)
{
    if (!options->warn)
        return;
    (void)fflush(options->out);
    if (!selection->stacks.count && !(query->filter->focus && explain_focus(query, options))) {
        g_autofree char *reason = filter_explain_emptiness(query);
        options->warn(reason);
    }
    g_autofree char *shortfall = sampling_shortfall(query, selection);
    if (!shortfall)
        return;
    g_autofree char *message = g_strdup_printf("%" PRIu64 " sample%s: %s", selection->samples,
                                               selection->samples == 1 ? "" : "s", shortfall);
    options->warn(message);
}
