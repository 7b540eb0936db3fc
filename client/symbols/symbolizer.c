#include "client/symbols/symbolizer.h"

#include "client/symbols/go_units.h"
#include "client/symbols/listed.h"
#include "client/symbols/outline.h"

/* No unit has this number. */
#define OUTLINE_NUMBER NO_INDEX

static struct dwarf_reader *dwarf_of(struct symbolizer *symbolizer)
{
    if (!symbolizer->dwarf)
        symbolizer->dwarf = dwarf_reader_create(&symbolizer->sources);
    return symbolizer->dwarf;
}

static void make_elf_outline(struct symbolizer *symbolizer)
{
    const struct sources *sources = &symbolizer->sources;
    struct table *outline = &symbolizer->outline;
    outline_from_elf(sources->binary, sources->separate, outline);
    if (sources->dwarf)
        dwarf_reader_list_units(dwarf_of(symbolizer), &outline->units);
    if (sources->has_go_table)
        go_units_list(&sources->go, &outline->units);
    spans_seal(&outline->units);
}

void symbolizer_init(struct symbolizer *symbolizer, const struct result *result,
                     const struct module *module, struct finder *finder)
{
    *symbolizer = (struct symbolizer){.cache.fd = -1};
    struct sources *sources = &symbolizer->sources;
    sources_init(sources, result, module, finder);
    bool is_kernel = module->kind == PB__MODULE_KIND__MODULE_KIND_KERNEL && sources->fd >= 0;
    if (!sources->binary && !is_kernel) {
        symbolizer->listed = module;
        listed_outline(module, &symbolizer->outline);
        return;
    }
    /* A result could call an ELF file the kernel's list, and so spoil that file's tables. */
    if (is_kernel)
        VEC_PUSH(&sources->identities, {{0}});
    table_cache_init(&symbolizer->cache, sources->identities.items, sources->identities.count);
    if (table_cache_load(&symbolizer->cache, OUTLINE_NUMBER, &symbolizer->outline))
        return;
    if (is_kernel)
        outline_from_kernel(sources->fd, &symbolizer->outline);
    else
        make_elf_outline(symbolizer);
    table_cache_store(&symbolizer->cache, OUTLINE_NUMBER, &symbolizer->outline);
}

void symbolizer_deinit(struct symbolizer *symbolizer)
{
    dwarf_reader_destroy(symbolizer->dwarf);
    table_cache_deinit(&symbolizer->cache);
    table_deinit(&symbolizer->outline);
    sources_deinit(&symbolizer->sources);
}

uint64_t symbolizer_address(const struct symbolizer *symbolizer, uint64_t offset)
{
    const struct map_slot *renamed =
        symbolizer->listed ? map_find(&symbolizer->listed->renamings, offset) : NULL;
    if (renamed)
        return renamed->number;
    Elf *binary = symbolizer->sources.binary;
    uint64_t address;
    return binary && elf_offset_to_address(binary, offset, &address) ? address : offset;
}

uint32_t symbolizer_unit_at(const struct symbolizer *symbolizer, uint64_t address)
{
    const struct span *unit = spans_find(&symbolizer->outline.units, address);
    return unit ? unit->value : NO_INDEX;
}

void symbolizer_load_unit(struct symbolizer *symbolizer, uint32_t number, struct table *table)
{
    const struct sources *sources = &symbolizer->sources;
    table_deinit(table);
    if (number != NO_INDEX && symbolizer->listed)
        listed_unit(symbolizer->listed, table);
    if (number == NO_INDEX || symbolizer->listed ||
        table_cache_load(&symbolizer->cache, number, table))
        return;
    if (number < FIRST_GO_UNIT) {
        dwarf_reader_read_unit(dwarf_of(symbolizer), number, &symbolizer->outline, table);
    } else {
        if (!symbolizer->go_function_data)
            symbolizer->go_function_data = go_function_data(&sources->go);
        go_unit_read(&sources->go, symbolizer->go_function_data, number, table);
    }
    table_cache_store(&symbolizer->cache, number, table);
}

void symbolizer_finish(struct symbolizer *symbolizer, const struct finalize_options *options)
{
    if (!symbolizer->dwarf || !dwarf_reader_is_worth_finishing(symbolizer->dwarf))
        return;
    AUTO(table_deinit) struct table table = {0};
    VEC_FOREACH(unit, &symbolizer->outline.units) {
        if (unit->value < FIRST_GO_UNIT && !finalize_is_cancelled(options) &&
            table_cache_wants(&symbolizer->cache, unit->value))
            symbolizer_load_unit(symbolizer, unit->value, &table);
    }
}
