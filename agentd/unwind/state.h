/* One frame's registers and the copy of the stack: what each step of a walk reads and changes. */
#pragma once

#include "agentd/arch/arch.h"
#include "proto/profile.pb-c.h"

/* What a step returns if it reached the caller. Anything else ends the stack. */
#define STEPPED PB__STACK_END__STACK_END_FIRST_NODE
#define END(reason) PB__STACK_END__STACK_END_##reason

/* Code may keep data this far below the stack pointer, where no copy reaches. */
#define RED_ZONE 128

struct state {
    const struct arch *arch;
    struct registers registers;
    const uint8_t *stack;
    uint64_t stack_address;
    size_t stack_size;
    Pb__StackEnd past_copy; /* why nothing above the copy can be read */
    uint64_t *missed;       /* receives the address of a read outside the copy; may be NULL */
};

static inline bool state_knows(const struct state *state, unsigned reg)
{
    return reg < REGISTER_LIMIT && (state->registers.known & REGISTER_BIT(reg));
}

static inline uint64_t state_sp(const struct state *state)
{
    return state->registers.value[state->arch->sp];
}

static inline Pb__StackEnd state_read(const struct state *state, uint64_t address, uint64_t *value)
{
    uint64_t at = address - state->stack_address;
    if (at >= state->stack_size || state->stack_size - at < state->arch->word) {
        if (state->missed)
            *state->missed = address;
        return address >= state->stack_address ? state->past_copy
               : -at <= RED_ZONE               ? END(BAD_RULE)
                                               : END(OTHER_STACK);
    }
    struct cursor bytes = cursor_over(state->stack + at, sizeof(*value));
    *value = state->arch->word == sizeof(*value) ? cursor_u64(&bytes) : cursor_u32(&bytes);
    return STEPPED;
}

/*
 * Reads a register's saved value. A slot below the stack pointer is outside the copy, but there
 * the register was popped already, or is not yet pushed: it holds that value itself.
 */
static inline Pb__StackEnd state_restore(const struct state *state, unsigned reg, uint64_t slot,
                                         uint64_t *value)
{
    if (slot >= state_sp(state))
        return state_read(state, slot, value);
    *value = state->registers.value[reg];
    return state_knows(state, reg) ? STEPPED : END(BAD_RULE);
}
