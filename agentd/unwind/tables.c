#include "agentd/unwind/tables.h"

#define HEAP_BUDGET (4 * MIB)
#define PAGE_BUDGET (7 * MIB)

void tables_remove(struct unwind_table *table)
{
    LIST_REMOVE(table, link);
    table->binary->unwind = NULL;
    table_destroy(table);
}

static struct unwind_table *least_recent(struct tables *tables, bool with_pages)
{
    struct unwind_table *oldest = NULL;
    for (struct unwind_table *table = LIST_FIRST(&tables->all); table;
         table = LIST_NEXT(table, link)) {
        if ((!with_pages || table->footprint.pages) &&
            (!oldest || table->last_walk < oldest->last_walk))
            oldest = table;
    }
    return oldest;
}

void tables_trim(struct tables *tables)
{
    struct unwind_table *table;
    while (tables->total.heap > HEAP_BUDGET && (table = least_recent(tables, false)))
        tables_remove(table);
    while (tables->total.pages > PAGE_BUDGET && (table = least_recent(tables, true)))
        table_release_pages(table);
    tables->walks++;
}

void tables_deinit(struct tables *tables)
{
    while (!LIST_EMPTY(&tables->all))
        tables_remove(LIST_FIRST(&tables->all));
}

bool tables_enter(struct tables *tables, const struct address_space *space, const struct arch *arch,
                  uint64_t address, struct site *site)
{
    const struct mapping *mapping = address_space_find(space, address);
    if (!mapping)
        return false;
    struct binary *binary = mapping->binary;
    if (!binary->unwind && binary->fd >= 0) {
        binary->unwind = table_create(binary, arch, &tables->total);
        LIST_INSERT_HEAD(&tables->all, binary->unwind, link);
    }
    struct unwind_table *table = binary->unwind;
    if (table)
        table->last_walk = tables->walks;
    *site = (struct site){.mapping = mapping,
                          .table = table && table->elf && table->code.arch == arch ? table : NULL,
                          .place = address - mapping->start + mapping->offset};
    return true;
}
