#include "client/symbols/listed.h"

#include "common/message.h"

#include <string.h>

/* The profile has each string once, and so will the table. */
static uint32_t add_string(struct table *table, struct map *added, const char *text)
{
    struct map_slot *slot = map_put(added, (uintptr_t)text);
    if (!slot->number)
        slot->number = table_add_string(table, text, strlen(text));
    return (uint32_t)slot->number;
}

void listed_outline(const struct module *module, struct table *outline)
{
    AUTO(map_deinit) struct map added = {0};
    VEC_FOREACH(symbol, &module->symbols)
        spans_add(&outline->code, symbol->start, symbol->start + symbol->size,
                  add_string(outline, &added, symbol->name));
    spans_seal(&outline->code);
    if (module->kind == PB__MODULE_KIND__MODULE_KIND_RUNTIME)
        spans_add(&outline->units, 0, UINT64_MAX, 0);
    spans_seal(&outline->units);
}

static void add_rows(struct table *unit, uint64_t start, const Pb__Code *code)
{
    AUTO_FREE uint32_t *files = xcalloc(code->n_files, sizeof(*files));
    for (size_t i = 0; i < code->n_files; i++) {
        AUTO_FREE char *path = bytes_to_string(code->files[i]);
        files[i] = table_add_string(unit, path, strlen(path));
    }
    for (size_t i = 0; i < code->n_row_offset; i++) {
        uint32_t file = code->row_file[i] < code->n_files ? files[code->row_file[i]] : 0;
        table_add_row(unit, (struct row){start + code->row_offset[i], file, code->row_line[i]});
    }
}

void listed_unit(const struct module *module, struct table *unit)
{
    AUTO(map_deinit) struct map added = {0};
    uint64_t end = 0;
    VEC_FOREACH(symbol, &module->symbols) {
        if (symbol->start < end)
            continue;
        end = symbol->start + symbol->size;
        table_add_row(unit, (struct row){symbol->start, add_string(unit, &added, symbol->file),
                                         symbol->line});
        if (symbol->code)
            add_rows(unit, symbol->start, symbol->code);
        table_add_row(unit, (struct row){.address = end});
    }
}

static int compare_offset(const void *key, const void *item)
{
    const struct module_symbol *symbol = item;
    uint64_t offset = *(const uint64_t *)key;
    return offset < symbol->start ? -1 : offset - symbol->start >= symbol->size;
}

const struct module_symbol *listed_symbol_at(const struct module *module, uint64_t offset)
{
    return module->symbols.count ? bsearch(&offset, module->symbols.items, module->symbols.count,
                                           sizeof(*module->symbols.items), compare_offset)
                                 : NULL;
}
