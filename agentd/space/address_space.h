/* The executable mappings of one process at one moment. All zeroes is an empty one. */
#pragma once

#include "agentd/space/binary.h"
#include "common/vec.h"

struct mapping {
    uint64_t start, end;
    uint64_t offset; /* of `start` in the binary; for anonymous memory, `start` itself */
    struct binary *binary;
};

struct address_space {
    VEC(struct mapping) mappings; /* sorted, and never overlapping */
    uint32_t pid;
};

/* The index of the first mapping that ends above the address. */
static inline size_t address_space_search(const struct address_space *space, uint64_t address)
{
    size_t low = 0, high = space->mappings.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (space->mappings.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* NULL if no executable mapping holds the address. */
static inline const struct mapping *address_space_find(const struct address_space *space,
                                                       uint64_t address)
{
    size_t at = address_space_search(space, address);
    if (at == space->mappings.count || space->mappings.items[at].start > address)
        return NULL;
    return &space->mappings.items[at];
}

struct binaries;
/* Replaces whatever was in that range, and takes over the mapping's reference to its binary. */
void address_space_map(struct address_space *space, struct binaries *binaries, struct mapping new);
void address_space_copy(struct address_space *empty, const struct address_space *from);
void address_space_clear(struct address_space *space, struct binaries *binaries);

/* A place in code. */
struct frame {
    struct binary *binary;
    uint64_t offset;
};
