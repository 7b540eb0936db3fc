/* A cache of other processes' memory. All zeroes is an empty one. */
#pragma once

#include "common/base.h"

struct memory {
    struct memory_block *blocks;
    uint64_t epoch;
};

/* `tid` is tried if the process's first thread has gone. Failure sets errno. */
bool memory_read(struct memory *memory, uint32_t pid, uint32_t tid, uint64_t address, void *bytes,
                 size_t size);

static inline void memory_forget(struct memory *memory)
{
    memory->epoch++;
}

/* How many bytes from the address are either all readable or all not. */
size_t memory_stride(uint64_t address);
