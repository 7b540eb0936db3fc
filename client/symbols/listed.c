#include "client/symbols/listed.h"

#include "common/map.h"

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

void listed_unit(const struct module *module, struct table *unit)
{
    AUTO(map_deinit) struct map added = {0};
    VEC_FOREACH(symbol, &module->symbols)
        table_add_row(unit, (struct row){symbol->start, add_string(unit, &added, symbol->file),
                                         symbol->line});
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
