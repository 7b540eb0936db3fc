/* The tables of all binaries, kept within a budget of memory. All zeroes is an empty set. */
#pragma once

#include "agentd/space/address_space.h"
#include "agentd/unwind/table.h"

struct tables {
    LIST_HEAD(, unwind_table) all;
    struct footprint total;
    uint64_t walks;
};

/* An address, as a place in a binary. */
struct site {
    const struct mapping *mapping;
    struct unwind_table *table; /* NULL without a file that can be read */
    uint64_t place;
};

/* Call it between walks: it may destroy any table. */
void tables_trim(struct tables *tables);
void tables_remove(struct unwind_table *table);
void tables_deinit(struct tables *tables);

/* Moves `site` to another mapping. False if none holds the address. */
bool tables_enter(struct tables *tables, const struct address_space *space, const struct arch *arch,
                  uint64_t address, struct site *site);
