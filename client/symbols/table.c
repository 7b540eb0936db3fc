#include "client/symbols/table.h"

#include <glib.h>
#include <string.h>

/* Real spans nest a few dozen deep. */
#define MAX_NESTING 4096
/* Starts the string that follows a file's path, if that string is its checksum. */
#define MD5_MARK '\1'

void spans_add(span_list *spans, uint64_t start, uint64_t end, uint32_t value)
{
    if (start < end)
        VEC_PUSH(spans, {start, end, value, NO_INDEX});
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end > b->end ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

/* Walks outwards from the span at `index` to one that reaches past the address. */
static uint32_t first_open(const span_list *spans, uint32_t index, uint64_t address)
{
    for (int depth = 0; depth < MAX_NESTING && index < spans->count; depth++) {
        if (address < spans->items[index].end)
            return index;
        index = spans->items[index].enclosing;
    }
    return NO_INDEX;
}

void spans_seal(span_list *spans)
{
    if (spans->count)
        qsort(spans->items, spans->count, sizeof(struct span), compare_spans);
    for (uint32_t i = 0; i < spans->count; i++)
        spans->items[i].enclosing = first_open(spans, i - 1, spans->items[i].start);
}

/* How many items start at or below the address. Each begins with its own. */
static size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t address)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (*(const uint64_t *)((const char *)items + middle * item_size) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct span *spans_find(const span_list *spans, uint64_t address)
{
    size_t before = count_up_to(spans->items, spans->count, sizeof(struct span), address);
    uint32_t index = first_open(spans, (uint32_t)before - 1, address);
    return index == NO_INDEX ? NULL : &spans->items[index];
}

uint64_t spans_next_start(const span_list *spans, uint64_t address)
{
    size_t before = count_up_to(spans->items, spans->count, sizeof(struct span), address);
    return before < spans->count ? spans->items[before].start : UINT64_MAX;
}

void table_deinit(struct table *table)
{
    VEC_DEINIT(&table->code);
    VEC_DEINIT(&table->units);
    VEC_DEINIT(&table->calls);
    VEC_DEINIT(&table->rows);
    VEC_DEINIT(&table->strings);
}

uint32_t table_add_string(struct table *table, const char *text, size_t length)
{
    size_t offset = MAX(table->strings.count, 1);
    if (!length || offset + length >= INT32_MAX)
        return 0;
    VEC_RESERVE(&table->strings, offset + length + 1);
    table->strings.items[0] = '\0';
    *(char *)mempcpy(table->strings.items + offset, text, length) = '\0';
    table->strings.count = offset + length + 1;
    return (uint32_t)offset;
}

const char *table_string(const struct table *table, uint32_t offset)
{
    bool in_range =
        offset < table->strings.count && !table->strings.items[table->strings.count - 1];
    return in_range ? table->strings.items + offset : "";
}

void table_add_row(struct table *table, struct row row)
{
    if (table->rows.count && table->rows.items[table->rows.count - 1].address == row.address)
        table->rows.count--;
    struct row last =
        table->rows.count ? table->rows.items[table->rows.count - 1] : (struct row){0};
    if (last.file != row.file || last.line != row.line)
        VEC_PUSH(&table->rows, row);
}

struct row table_row_at(const struct table *table, uint64_t address)
{
    size_t before = count_up_to(table->rows.items, table->rows.count, sizeof(struct row), address);
    return before ? table->rows.items[before - 1] : (struct row){0};
}

static const struct call *call_at(const struct table *unit, uint32_t index)
{
    return index < unit->calls.count ? &unit->calls.items[index] : NULL;
}

size_t table_places_at(const struct table *unit, uint64_t address, struct place *places,
                       size_t most)
{
    const struct span *innermost = spans_find(&unit->code, address);
    const struct call *call = innermost ? call_at(unit, innermost->value) : NULL;
    struct row row = table_row_at(unit, address);
    size_t count = 0;
    for (size_t depth = 1; call && call->caller != NO_INDEX && depth < most; depth++) {
        const char *symbol = table_string(unit, call->name);
        if (*symbol)
            places[count++] = (struct place){symbol, table_string(unit, row.file), row.line};
        row = (struct row){.file = call->file, .line = call->line};
        call = call_at(unit, call->caller);
    }
    places[count] = (struct place){table_string(unit, call ? call->name : 0),
                                   table_string(unit, row.file), row.line};
    return count + 1;
}

uint32_t table_add_file(struct table *table, const char *path, const uint8_t *md5)
{
    g_autoptr(GString) both = g_string_new(path);
    if (md5)
        g_string_append_c(g_string_append_c(both, '\0'), MD5_MARK);
    for (size_t i = 0; md5 && i < MD5_SIZE; i++)
        g_string_append_printf(both, "%02x", md5[i]);
    return table_add_string(table, both->str, both->len);
}

const char *table_file_md5(const struct table *table, const char *file)
{
    if (!*file)
        return "";
    const char *next =
        table_string(table, (uint32_t)((size_t)(file - table->strings.items) + strlen(file) + 1));
    return *next == MD5_MARK ? next + 1 : "";
}
