/* One module's tables: read from the cache, or made from its files when first needed. */
#pragma once

#include "client/symbols/dwarf_reader.h"
#include "client/symbols/table_cache.h"

struct symbolizer {
    struct sources sources;
    const struct module *listed; /* if its names came from the target; else NULL */
    struct table outline;
    struct table_cache cache;
    struct dwarf_reader *dwarf; /* NULL until a table has to be made */
    uint64_t go_function_data;  /* likewise 0 */
};

/* `finder` may be NULL. A module whose files are missing or damaged has an empty outline. */
void symbolizer_init(struct symbolizer *symbolizer, const struct result *result,
                     const struct module *module, struct finder *finder);
void symbolizer_deinit(struct symbolizer *symbolizer);

/* A location's offset as an address in the tables: for an ELF file, its virtual address. */
uint64_t symbolizer_address(const struct symbolizer *symbolizer, uint64_t offset);
/* The number of the unit that has the address, or NO_INDEX. */
uint32_t symbolizer_unit_at(const struct symbolizer *symbolizer, uint64_t address);
/* Replaces `table` with that unit's, which is empty for NO_INDEX. */
void symbolizer_load_unit(struct symbolizer *symbolizer, uint32_t number, struct table *table);
/* Caches the other units too, if that saves a later run from inflating small sections again. */
void symbolizer_finish(struct symbolizer *symbolizer, const struct finalize_options *options);
