#include "common/map.h"

#include "common/cursor.h"

#include <string.h>
#include <sys/auxv.h>

uint64_t map_seed;

__attribute__((constructor)) static void choose_seed(void)
{
    memcpy(&map_seed, (const void *)getauxval(AT_RANDOM), sizeof(map_seed));
}

void map_grow(struct map *map)
{
    struct map grown = {.count = map->count, .capacity = MAX(map->capacity * 2, 16)};
    grown.slots = xcalloc(grown.capacity, sizeof(*grown.slots));
    MAP_FOREACH(slot, map)
        *map_probe(&grown, map_key(slot)) = *slot;
    free(map->slots);
    *map = grown;
}

void map_remove(struct map *map, uint64_t key)
{
    struct map_slot *slot = map_find(map, key);
    if (!slot)
        return;
    /* Pull back each later slot of the run that the hole would cut off from its home. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(slot - map->slots);
    for (size_t at = (hole + 1) & mask; map->slots[at].inverted_key; at = (at + 1) & mask) {
        size_t home = map_home(map, map_key(&map->slots[at]));
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole] = (struct map_slot){0};
    map->count--;
}

void map_deinit(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

struct map_slot *map_next(const struct map *map, size_t at)
{
    for (; at < map->capacity; at++) {
        if (map->slots[at].inverted_key)
            return &map->slots[at];
    }
    return NULL;
}

uint64_t map_hash_words(const void *bytes, size_t size)
{
    uint64_t hash = 0;
    for (struct cursor words = cursor_over(bytes, size); cursor_left(&words);)
        hash = (hash ^ hash >> 29 ^ cursor_u64(&words)) * UINT64_C(0x9e3779b97f4a7c15);
    return hash >> 1;
}
