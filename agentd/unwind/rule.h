/* How to get from the frame at one address to its caller's, whichever source said so. */
#pragma once

#include "agentd/arch/arch.h"

/* The link register and the callee-saved ones, on the processor that has most. */
#define RULE_SAVED_LIMIT 12

enum rule_kind {
    RULE_OFFSETS,     /* the fields of the rule say it all */
    RULE_EXPRESSIONS, /* CFI that does not fit them, evaluated at each step */
    RULE_SIGNAL,      /* the kernel saved the interrupted registers */
    RULE_ROOT,
    RULE_OTHER_STACK,
    RULE_BAD,
    RULE_UNPROVEN, /* the code alone does not tell, but a stack may yet */
    RULE_NONE,
};

enum rule_flag {
    RULE_FROM_CODE = 1,   /* no table vouches for it, so its return address is checked */
    RULE_INTERRUPTS = 2,  /* the caller made no call: its pc is exact */
    RULE_TRAMPOLINE = 4,  /* a return address here was planted, and follows no call */
    RULE_AFTER_CLONE = 8, /* a root, if the system call's result is 0 */
    RULE_LOOSE_SP = 16,   /* the caller's stack pointer is at the CFA or above it */
    RULE_PAST_END = 32,   /* the pc follows the system call that is its function's last act */
};

/* It has no padding, so that equal rules are equal bytes. */
struct rule {
    uint8_t kind, flags;
    uint8_t base; /* the CFA, which is the caller's stack pointer, is base + cfa_offset */
    uint8_t reserved;
    int32_t cfa_offset;
    uint32_t kept;                   /* registers that hold their caller's values */
    uint32_t saved;                  /* registers whose caller's values are on the stack */
    int16_t slots[RULE_SAVED_LIMIT]; /* where, from the CFA: one for each bit, lowest first */
};

/* Call it in rising order of `reg`. False if the offset does not fit. */
static inline bool rule_save(struct rule *rule, unsigned reg, int64_t offset)
{
    if (offset != (int16_t)offset)
        return false;
    rule->slots[__builtin_popcount(rule->saved)] = (int16_t)offset;
    rule->saved |= REGISTER_BIT(reg);
    return true;
}

/* The register must be saved. */
static inline int16_t rule_slot(const struct rule *rule, unsigned reg)
{
    return rule->slots[__builtin_popcount(rule->saved & (REGISTER_BIT(reg) - 1))];
}

/* The registers that a rule accounts for. */
static inline uint32_t rule_registers(const struct arch *arch)
{
    return arch->callee_saved | REGISTER_BIT(arch->link);
}

#define FOR_EACH_REGISTER(reg, mask)                                                               \
    for (unsigned left_ = (mask), reg; left_ && (reg = (unsigned)__builtin_ctz(left_), true);      \
         left_ &= left_ - 1)
