#include "common/vec.h"

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    *capacity = MAX(MAX(needed, *capacity * 2), 8);
    return xrealloc(items, *capacity, item_size);
}
