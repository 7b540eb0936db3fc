/* A format's table of strings. It borrows them, and knows each by its address. */
#pragma once

#include "common/map.h"
#include "common/vec.h"

/* All zeroes is an empty one. */
struct string_table {
    struct map ids;
    VEC(const char *) list;
};

static inline uint32_t string_id(struct string_table *table, const char *text)
{
    size_t id = map_id(&table->ids, (uintptr_t)text);
    if (id == table->list.count)
        VEC_PUSH(&table->list, text);
    return (uint32_t)id;
}

static inline void string_table_deinit(struct string_table *table)
{
    map_deinit(&table->ids);
    VEC_DEINIT(&table->list);
}
