#include "agentd/runtime/jit/frames.h"

#include "agentd/unwind/evidence.h"

#define LONGEST_SCAN 4096

static bool holds_return_address(const struct walk *walk, uint64_t slot)
{
    uint64_t word = 0;
    return state_read(&walk->state, slot, &word) == STEPPED &&
           evidence_is_return_address(walk, word);
}

bool frames_record_is_certain(const struct walk *walk)
{
    const struct state *state = &walk->state;
    const struct arch *arch = state->arch;
    uint64_t sp = state_sp(state), fp = state->registers.value[arch->fp];
    if (!state_knows(state, arch->fp) || fp - sp > LONGEST_SCAN ||
        (!arch->call_pushes && !walk->after_call) || !holds_return_address(walk, fp + arch->word))
        return false;
    for (uint64_t slot = sp; slot < fp; slot += arch->word) {
        if (holds_return_address(walk, slot))
            return false;
    }
    return true;
}

struct rule frames_trace(const struct walk *walk, struct code *code, uint64_t entry, uint64_t at)
{
    struct rule rule;
    if ((entry != UINT64_MAX && trace_from_entry(code, entry, at, &rule) &&
         evidence_bears_out(walk, &rule)) ||
        (trace_to_return(code, at, walk->after_call, &rule) && evidence_bears_out(walk, &rule)) ||
        (trace_from_prologue(code, at, &rule) && evidence_bears_out(walk, &rule)))
        return rule;
    return (struct rule){.kind = RULE_NONE};
}

bool frames_is_replaced(const struct walk *walk, uint64_t size, struct rule *rule)
{
    const struct state *state = &walk->state;
    const struct arch *arch = state->arch;
    uint64_t record = state_sp(state) + size, saved = 0;
    if (!walk->after_call || size > INT32_MAX / 2 || !state_knows(state, arch->fp) ||
        state_read(state, record, &saved) != STEPPED || saved != state->registers.value[arch->fp] ||
        !holds_return_address(walk, record + arch->word))
        return false;
    *rule = evidence_record_rule(arch);
    rule->base = (uint8_t)arch->sp;
    rule->cfa_offset += (int32_t)size;
    return true;
}

bool frames_ends_at_record(const struct walk *walk, const struct rule *rule)
{
    const struct state *state = &walk->state;
    const uint64_t *value = state->registers.value;
    return rule->kind == RULE_OFFSETS && state_knows(state, state->arch->fp) &&
           value[rule->base] + (uint64_t)rule->cfa_offset ==
               value[state->arch->fp] + 2 * state->arch->word;
}

struct rule frames_assume(const struct walk *walk, bool may_be_frameless)
{
    const struct arch *arch = walk->state.arch;
    struct rule rule = evidence_frameless_rule(arch);
    if (!may_be_frameless || walk->after_call || !evidence_bears_out(walk, &rule))
        rule = evidence_record_rule(arch);
    rule.flags |= RULE_FROM_CODE;
    return rule;
}
