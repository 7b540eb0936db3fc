/*
 * Turns registers and a copy of the stack into frames. It never guesses: a caller is reported only
 * if an unwind table gives it or it can be verified, and else the stack ends with the reason.
 * One thread uses an unwinder. It keeps its tables within a budget, however many binaries there
 * are, and reopens one from `binary->fd` when it is needed again.
 */
#pragma once

#include "agentd/arch/arch.h"
#include "agentd/space/address_space.h"

#define UNWIND_FRAME_LIMIT 8192

struct unwind_input {
    const struct address_space *space;
    const struct registers *registers;
    const uint8_t *stack; /* the memory at the stack pointer and above */
    size_t stack_size;
    bool window_full;           /* the copy stopped for lack of room, not at an absent page */
    bool in_kernel;             /* the thread was in a system call, a fault or an interrupt */
    struct unwind_guide *guide; /* see guide.h; may be NULL */
};

struct unwind_output {
    /* Innermost first. A caller's offset is inside its call instruction. */
    struct frame frames[UNWIND_FRAME_LIMIT];
    size_t count;
    Pb__StackEnd end;
    size_t stack_used; /* how far into the copy the walk reached */
    uint64_t last_sp;  /* the stack pointer where it ended */
    uint64_t copy_end; /* the address just above the copy */
    uint64_t missed;   /* the last address that it wanted and the copy lacked, or 0 */
    const char *lock;  /* a runtime's name for the futex that the thread waits on, or NULL */
};

struct unwinder *unwinder_create(const struct arch *arch);
void unwinder_destroy(struct unwinder *unwinder);
void unwinder_walk(struct unwinder *unwinder, const struct unwind_input *input,
                   struct unwind_output *output);
/* Call this before a binary is destroyed. */
void unwinder_forget(struct unwinder *unwinder, struct binary *binary);
