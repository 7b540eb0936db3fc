/*
 * A hash map from 64-bit keys to numbers or pointers, for the paths that run once per frame.
 * All zeroes is an empty one. Every key but UINT64_MAX is allowed. Adding or removing moves the
 * slots, so pointers to them do not survive it.
 */
#pragma once

#include "common/base.h"

struct map_slot {
    uint64_t inverted_key; /* so that zeroed memory is empty slots */
    union {
        uint64_t number;
        void *pointer;
    };
};

struct map {
    struct map_slot *slots;
    size_t count, capacity; /* capacity is 0 or a power of two, and is never all used */
};

/* Random for each process, so that crafted keys cannot make the probes long. */
extern uint64_t map_seed;

static inline size_t map_home(const struct map *map, uint64_t key)
{
    __extension__ unsigned __int128 product =
        (unsigned __int128)(key ^ map_seed) * UINT64_C(0x9e3779b97f4a7c15);
    return (size_t)((uint64_t)product ^ (uint64_t)(product >> 64)) & (map->capacity - 1);
}

/* The slot that holds the key, or the empty one where it would go. The capacity must not be 0. */
static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
    size_t at = map_home(map, key);
    while (map->slots[at].inverted_key && map->slots[at].inverted_key != ~key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

/* NULL if absent. */
static inline struct map_slot *map_find(const struct map *map, uint64_t key)
{
    struct map_slot *slot = map->count ? map_probe(map, key) : NULL;
    return slot && slot->inverted_key ? slot : NULL;
}

static inline void *map_pointer(const struct map *map, uint64_t key)
{
    struct map_slot *slot = map_find(map, key);
    return slot ? slot->pointer : NULL;
}

void map_grow(struct map *map);

/* Finds the key, or adds it with the value 0. */
static inline struct map_slot *map_put(struct map *map, uint64_t key)
{
    if (map->count * 4 >= map->capacity * 3)
        map_grow(map);
    struct map_slot *slot = map_probe(map, key);
    map->count += !slot->inverted_key;
    slot->inverted_key = ~key;
    return slot;
}

/* Numbers the keys from 0, in the order of their first use. For a map that is used no other way. */
static inline size_t map_id(struct map *map, uint64_t key)
{
    struct map_slot *slot = map_put(map, key);
    if (!slot->number)
        slot->number = map->count;
    return slot->number - 1;
}

static inline uint64_t map_key(const struct map_slot *slot)
{
    return ~slot->inverted_key;
}

/* A key for some bytes, whose size is a multiple of 8. Equal keys do not prove equal bytes. */
uint64_t map_hash_words(const void *bytes, size_t size);

void map_remove(struct map *map, uint64_t key);
/* Leaves an empty map, ready for use. */
void map_deinit(struct map *map);

/* The first used slot at or after index `at`, or NULL. */
struct map_slot *map_next(const struct map *map, size_t at);

#define MAP_FOREACH(slot, map)                                                                     \
    for (struct map_slot *slot = map_next(map, 0); slot;                                           \
         slot = map_next(map, (size_t)(slot - (map)->slots) + 1))
