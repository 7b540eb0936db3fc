/*
 * Where the frames end on some threads' stacks. Above that are the arguments, the environment
 * and random padding, or the next mapping: often most of the kernel's copy, and not worth copying
 * again. It is a small cache, and all zeroes is an empty one.
 */
#pragma once

#include "common/base.h"

struct stack_tops {
    struct {
        uint32_t pid;
        uint64_t address;
    } slots[256];
};

/* An address of 0 forgets the process. */
static inline void stack_tops_set(struct stack_tops *tops, uint32_t pid, uint64_t address)
{
    __auto_type slot = &tops->slots[pid % COUNT_OF(tops->slots)];
    if (address || slot->pid == pid) {
        slot->pid = pid;
        slot->address = address;
    }
}

/* How much is needed of the `size` bytes at a thread's stack pointer. */
static inline uint32_t stack_tops_trim(const struct stack_tops *tops, uint32_t tid, uint64_t sp,
                                       uint32_t size)
{
    const unsigned margin = 64;
    __auto_type slot = &tops->slots[tid % COUNT_OF(tops->slots)];
    uint64_t needed = slot->address + margin - sp;
    return slot->pid == tid && sp < slot->address && needed < size ? (uint32_t)needed : size;
}
