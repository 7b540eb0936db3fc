#include "client/view/annotation.h"

#include "client/view/event_columns.h"

#include <inttypes.h>
#include <math.h>

struct annotation_row annotation_row(const struct annotation *annotation, bool of_code,
                                     uint32_t index)
{
    struct annotation_row row = {0};
    if (index == UNPAIRED)
        return row;
    row.instruction = of_code ? &annotation->instructions.items[index] : NULL;
    row.line = &annotation->lines.items[of_code ? row.instruction->line : index];
    row.passage = &annotation->passages.items[row.line->passage];
    row.cost = of_code ? &row.instruction->cost : &row.line->cost;
    return row;
}

static void add_columns(struct wide_table *wide, const struct annotation_view *view,
                        bool in_seconds)
{
    const struct column columns[] = {
        {"function", NULL, COLUMN_TEXT},
        {"module", NULL, COLUMN_TEXT},
        {"address", NULL, COLUMN_TEXT},
        {"instruction", NULL, COLUMN_TEXT},
        {"line", NULL, COLUMN_COUNT},
        {"source", NULL, COLUMN_TEXT},
        {in_seconds ? "self_s" : "self", NULL, COLUMN_DECIMAL},
        {in_seconds ? "total_s" : "total", NULL, COLUMN_DECIMAL},
        {"wait_s", NULL, COLUMN_DECIMAL},
        {"samples", NULL, COLUMN_COUNT},
        {"target", NULL, COLUMN_TEXT},
        {"file", NULL, COLUMN_TEXT},
        {"source_doubt", NULL, COLUMN_TEXT},
        {"inlined", NULL, COLUMN_TEXT},
        {"inlined_into", NULL, COLUMN_TEXT},
    };
    const struct column base_columns[] = {
        {"base_address", NULL, COLUMN_TEXT},
        {"base_instruction", NULL, COLUMN_TEXT},
        {"base_line", NULL, COLUMN_COUNT},
        {"base_source", NULL, COLUMN_TEXT},
        {in_seconds ? "base_self_s" : "base_self", NULL, COLUMN_DECIMAL},
        {in_seconds ? "base_total_s" : "base_total", NULL, COLUMN_DECIMAL},
        {"base_wait_s", NULL, COLUMN_DECIMAL},
        {"base_samples", NULL, COLUMN_COUNT},
        {"code", NULL, COLUMN_TEXT},
    };
    wide_add_columns(wide, columns, COUNT_OF(columns));
    wide_add_columns(wide, base_columns, view->basis ? COUNT_OF(base_columns) : 0);
    wide_add_event_columns(wide, view->query, NULL);
}

#define ADDRESS_SIZE sizeof("0x0123456789abcdef")

static void add_side(struct wide_table *wide, struct annotation_row row, double scale,
                     char address[ADDRESS_SIZE])
{
    static const struct cost absent = {NAN, NAN, NAN, 0, NULL};
    const struct cost *cost = row.cost ?: &absent;
    if (row.instruction)
        g_snprintf(address, ADDRESS_SIZE, "0x%" PRIx64, row.instruction->address);
    const struct cell cells[] = {
        {.text = row.instruction ? address : ""},
        {.text = row.instruction ? row.instruction->text : ""},
        {.count = row.line ? row.line->number : 0},
        {.text = row.line && row.line->text ? row.line->text : ""},
        {.decimal = cost->self * scale},
        {.decimal = cost->total * scale},
        {.decimal = cost->wait_s * scale},
        {.count = cost->samples},
    };
    wide_add_cells(wide, cells, COUNT_OF(cells));
}

static void add_row(struct wide_table *wide, const struct annotation_view *view,
                    const struct annotated *function, bool of_code, const struct pair *pair)
{
    static const char *const likenesses[] = {"same", "changed", "removed", "added"};
    const struct annotation *annotation = &function->new;
    struct annotation_row new = annotation_row(annotation, of_code, pair->new);
    struct annotation_row base = annotation_row(&function->base, of_code, pair->base);
    struct annotation_row either = new.line ? new : base;
    const char *host = of_code ? either.instruction->host : annotation->function;
    char addresses[2][ADDRESS_SIZE];
    const struct cell names[] = {{.text = annotation->function}, {.text = function->module}};
    const struct cell origins[] = {
        {.text = of_code ? either.instruction->target : ""},
        {.text = either.passage->file},
        {.text = either.passage->doubt ?: ""},
        {.text = either.passage->inlined ? either.passage->function : ""},
        {.text = g_str_equal(host, annotation->function) ? "" : host},
    };
    wide_add_cells(wide, names, COUNT_OF(names));
    add_side(wide, new, view->new_scale, addresses[0]);
    wide_add_cells(wide, origins, COUNT_OF(origins));
    if (view->basis) {
        add_side(wide, base, view->base_scale, addresses[1]);
        wide_add_cells(wide, &(struct cell){.text = likenesses[pair->likeness]}, 1);
    }
    for (size_t i = 0; i < annotation->event_count; i++) {
        double count = new.cost &&new.cost->events ? new.cost->events[i] * view->new_scale : 0;
        wide_add_events(wide, &count, 1);
    }
    wide_end_row(wide);
}

void view_annotations(const struct annotation_view *view, const struct annotated *functions,
                      size_t count)
{
    if (view->format == FORMAT_TEXT) {
        for (size_t i = 0; i < count; i++) {
            fputs(i ? "\n\n" : "", view->out);
            print_annotation_text(view, &functions[i]);
        }
        return;
    }
    struct wide_table wide = {0};
    add_columns(&wide, view, functions->new.in_seconds);
    wide_begin(&wide, view->out, view->format);
    for (const struct annotated *function = functions; function < functions + count; function++) {
        bool of_code = view->part == PART_BOTH
                           ? !function->new.no_code || function->base.instructions.count
                           : view->part == PART_ASSEMBLY;
        AUTO(alignment_deinit)
        struct alignment alignment =
            (of_code ? align_instructions : align_lines)(&function->base, &function->new);
        VEC_FOREACH(pair, &alignment.pairs)
            add_row(&wide, view, function, of_code, pair);
    }
    wide_end(&wide);
}
