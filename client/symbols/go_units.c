#include "client/symbols/go_units.h"

#include "common/map.h"

#define UNIT_FUNCTIONS 128
#define MAX_INLINED_CALLS (1 << 20)

struct reader {
    const struct go_table *go;
    uint64_t function_data;
    struct table *table;
    struct map strings; /* a string's address -> its offset in the table */
    struct go_function function;
};

void go_units_list(const struct go_table *go, span_list *units)
{
    struct go_function first, last;
    for (uint64_t i = 0; i < go->function_count; i += UNIT_FUNCTIONS) {
        if (go_function_get(go, (uint32_t)i, &first) &&
            go_function_get(go, (uint32_t)MIN(i + UNIT_FUNCTIONS, go->function_count) - 1, &last))
            spans_add(units, first.start, last.end, FIRST_GO_UNIT + (uint32_t)(i / UNIT_FUNCTIONS));
    }
}

static uint32_t add_string(struct reader *reader, const char *text)
{
    struct map_slot *slot = map_put(&reader->strings, (uintptr_t)text);
    if (!slot->number)
        slot->number = table_add_string(reader->table, text, strlen(text));
    return (uint32_t)slot->number;
}

static void read_rows(struct reader *reader)
{
    const struct go_function *function = &reader->function;
    struct go_series files = go_series_begin(reader->go, function, function->file_series);
    struct go_series lines = go_series_begin(reader->go, function, function->line_series);
    uint64_t at = function->start;
    while (at < function->end && (at < files.end || go_series_next(&files)) &&
           (at < lines.end || go_series_next(&lines))) {
        uint32_t file = add_string(reader, go_file_name(reader->go, function, files.value));
        table_add_row(reader->table, (struct row){at, file, (uint32_t)MAX(lines.value, 0)});
        at = MIN(files.end, lines.end);
    }
    table_add_row(reader->table, (struct row){.address = MIN(at, function->end)});
}

/* A function's inline tree lists each call after its caller, so they can be added in order. */
static void read_calls(struct reader *reader)
{
    const struct go_function *function = &reader->function;
    struct table *table = reader->table;
    uint32_t outermost = (uint32_t)table->calls.count;
    VEC_PUSH(&table->calls, {.caller = NO_INDEX});

    span_list inlined = {0};
    int32_t count = 0;
    struct go_series series = go_series_begin(reader->go, function, function->inline_series);
    while (go_series_next(&series) && series.start < function->end) {
        if (series.value >= 0 && series.value < MAX_INLINED_CALLS) {
            spans_add(&inlined, series.start, series.end, outermost + 1 + (uint32_t)series.value);
            count = MAX(count, series.value + 1);
        }
    }
    for (int32_t i = 0; i < count; i++) {
        uint64_t pc;
        const char *name = go_inlined_call(reader->go, reader->function_data, function, i, &pc);
        if (!*name)
            break;
        const struct span *caller = spans_find(&inlined, pc);
        struct row site = table_row_at(table, pc);
        VEC_PUSH(&table->calls, {add_string(reader, name), site.file, site.line,
                                 caller ? caller->value : outermost});
    }
    VEC_FOREACH(span, &inlined) {
        if (span->value < table->calls.count)
            VEC_PUSH(&table->code, *span);
    }
    VEC_DEINIT(&inlined);
}

void go_unit_read(const struct go_table *go, uint64_t function_data, uint32_t number,
                  struct table *table)
{
    struct reader reader = {.go = go, .function_data = function_data, .table = table};
    for (uint32_t i = 0; i < UNIT_FUNCTIONS; i++) {
        if (go_function_get(go, (number - FIRST_GO_UNIT) * UNIT_FUNCTIONS + i, &reader.function)) {
            read_rows(&reader);
            read_calls(&reader);
        }
    }
    map_deinit(&reader.strings);
    spans_seal(&table->code);
}
