/*
 * A typed growable array. All zeroes is an empty one. Growing moves the items, so pointers to them
 * do not survive it. The macros evaluate `vec` more than once.
 */
#pragma once

#include "common/base.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

#define VEC_RESERVE(vec, needed)                                                                   \
    ((needed) > (vec)->capacity || !(vec)->items                                                   \
         ? (void)((vec)->items =                                                                   \
                      vec_grow((vec)->items, &(vec)->capacity, needed, sizeof(*(vec)->items)))     \
         : (void)0)

#define VEC_PUSH(vec, ...)                                                                         \
    do {                                                                                           \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                           \
        VEC_RESERVE(vec, (vec)->count + 1);                                                        \
        (vec)->items[(vec)->count++] = pushed_;                                                    \
    } while (0)

#define VEC_FOREACH(item, vec)                                                                     \
    for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

#define VEC_DEINIT(vec)                                                                            \
    (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)
