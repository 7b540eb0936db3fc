/* What differs between processors. Each is one table, compiled and tested on every host. */
#pragma once

#include "common/cursor.h"

#define REGISTER_LIMIT 32
#define REGISTER_BIT(number) (UINT32_C(1) << (number))

/* A thread's user registers, by DWARF number. */
struct registers {
    uint64_t pc;
    uint64_t value[REGISTER_LIMIT];
    uint32_t known; /* a bit for each value */
    bool compat;    /* a 32-bit process on a 64-bit kernel */
};

/* Where control goes after an instruction. */
enum flow {
    FLOW_STOP, /* a trap, or bytes that are no instruction */
    FLOW_NEXT,
    FLOW_BRANCH,
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_COMPUTED_CALL,
    FLOW_COMPUTED_JUMP,
    FLOW_TAIL_CALL, /* through the GOT: as far as the stack goes, a return */
    FLOW_RETURN,    /* to the address in the link register, once the effects are applied */
};

enum effect_kind {
    EFFECT_SET,   /* reg = base + offset */
    EFFECT_LOAD,  /* reg = the word at base + offset */
    EFFECT_STORE, /* the word at base + offset = reg */
    EFFECT_LOSE,  /* reg = something else */
};

struct effect {
    uint8_t kind, reg, base;
    int32_t offset;
};

/* As much of an instruction as bears on building a frame and taking it down. */
struct instruction {
    enum flow flow;
    uint8_t size, effect_count;
    int64_t distance; /* from its start to the target of a branch, jump or call */
    struct effect effects[3];
};

static inline void instruction_add(struct instruction *instruction, enum effect_kind kind,
                                   unsigned reg, unsigned base, int32_t offset)
{
    instruction->effects[instruction->effect_count++] =
        (struct effect){(uint8_t)kind, (uint8_t)reg, (uint8_t)base, offset};
}

/* Places in C libraries where the chain of calls is not what it seems. */
enum landmark {
    LANDMARK_NONE,
    LANDMARK_SIGRETURN,     /* where a signal handler returns */
    LANDMARK_CONTEXT_START, /* where a function given to makecontext() returns */
    LANDMARK_AFTER_CLONE,   /* run by a new thread, and perhaps by its parent */
};

struct arch {
    const char *name; /* as `uname -m` */
    uint16_t machine; /* in an ELF header */
    unsigned word;    /* the size of an address */
    /* DWARF numbers. Where a call pushes its return address, `link` names no real register. */
    unsigned sp, fp, link, result;
    unsigned call_pushes;      /* bytes */
    uint32_t callee_saved;     /* without sp */
    bool signs_return;         /* a return address may have a signature in its upper bits */
    const struct arch *compat; /* for 32-bit processes, or NULL. It has only the fields above. */

    /* For `sample_regs_user`. A sample holds a value for each bit, lowest first. */
    uint64_t perf_mask;
    void (*registers_from_perf)(const uint64_t *values, bool compat, struct registers *registers);
    /* `stack` starts at the stack pointer at LANDMARK_SIGRETURN. */
    void (*registers_from_signal)(struct cursor *stack, struct registers *registers);

    void (*decode)(struct cursor code, struct instruction *instruction);
    /* The lengths that a call instruction can have, likeliest first; 0 ends the list. */
    uint8_t call_sizes[8];
    enum landmark (*landmark)(struct cursor code, size_t at);
    /* The four bytes that end with such an instruction, as a word under the mask. */
    uint32_t tail_mask, spin_hint, system_call;
};

extern const struct arch arch_x86_64, arch_aarch64;

/* The processor that this program was built for. */
static inline const struct arch *arch_native(void)
{
#if defined(__x86_64__)
    return &arch_x86_64;
#elif defined(__aarch64__)
    return &arch_aarch64;
#else
#error "Sonde's agent runs on x86-64 and aarch64"
#endif
}

/* Where `pattern` first starts, from `before` bytes below `at` up to `at` itself; or NULL. */
static inline const uint8_t *code_search(struct cursor code, size_t at, size_t before,
                                         const void *pattern, size_t size)
{
    size_t from = at - MIN(at, before), to = MIN(at + size, cursor_left(&code));
    return from < to ? memmem(code.at + from, to - from, pattern, size) : NULL;
}
