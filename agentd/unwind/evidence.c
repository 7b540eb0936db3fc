#include "agentd/unwind/evidence.h"

#define SEARCH_WORDS 1024
#define SEARCH_ATTEMPTS 8
#define ROOT_DISTANCE 128

/* A word of the stack, taken as a return address. */
struct caller {
    struct site site;
    uint64_t target; /* see trace_call_target() */
};

static bool examine(const struct walk *walk, uint64_t address, struct caller *caller)
{
    if (!walk_locate(walk, address & walk->code_mask, true, &caller->site))
        return false;
    struct unwind_table *table = caller->site.table;
    caller->target = table ? table_call_target(table, caller->site.place) : UNKNOWN_TARGET;
    return caller->target != NO_CALL;
}

static bool examine_slot(const struct walk *walk, uint64_t slot, struct caller *caller)
{
    uint64_t word = 0;
    return state_read(&walk->state, slot, &word) == STEPPED && examine(walk, word, caller);
}

static bool is_trampoline(const struct site *site)
{
    return site->table && (table_rule(site->table, site->place, true)->flags & RULE_TRAMPOLINE);
}

bool evidence_is_return_address(const struct walk *walk, uint64_t address)
{
    struct caller caller = {0};
    return examine(walk, address, &caller) || is_trampoline(&caller.site);
}

/* The return address that a rule gives for the walk's frame. */
static bool examine_rule(const struct walk *walk, const struct rule *rule, struct caller *caller)
{
    const struct state *state = &walk->state;
    unsigned link = state->arch->link;
    if (!(rule->saved & REGISTER_BIT(link)))
        return state_knows(state, link) && examine(walk, state->registers.value[link], caller);
    int64_t offset = (int64_t)rule->cfa_offset + rule_slot(rule, link);
    return state_knows(state, rule->base) &&
           examine_slot(walk, state->registers.value[rule->base] + (uint64_t)offset, caller);
}

bool evidence_bears_out(const struct walk *walk, const struct rule *rule)
{
    struct caller caller;
    return examine_rule(walk, rule, &caller);
}

/* A direct call proves a rule if its target leads here, with a frame that ends at that very call.
 */
static bool proves(const struct walk *walk, const struct caller *caller, struct rule *rule)
{
    struct caller found;
    return caller->site.table == walk->site.table && caller->target != UNKNOWN_TARGET &&
           trace_from_entry(&walk->site.table->code, caller->target, walk->site.place, rule) &&
           examine_rule(walk, rule, &found) && found.site.place == caller->site.place;
}

static bool prove_by_direct_call(const struct walk *walk, struct rule *rule)
{
    const struct state *state = &walk->state;
    const struct arch *arch = state->arch;
    struct caller caller;
    if (state_knows(state, arch->link) &&
        examine(walk, state->registers.value[arch->link], &caller) && proves(walk, &caller, rule))
        return true;
    for (size_t i = 0, attempts = 0; i < SEARCH_WORDS && attempts < SEARCH_ATTEMPTS; i++) {
        if (!examine_slot(walk, state_sp(state) + i * arch->word, &caller))
            continue;
        if (proves(walk, &caller, rule))
            return true;
        attempts++;
    }
    return false;
}

/* A direct call that did not lead here is to another function, which then owns the frame record. */
static bool prove_by_prologue(const struct walk *walk, struct rule *rule)
{
    struct caller caller;
    return trace_from_prologue(&walk->site.table->code, walk->site.place, rule) &&
           examine_rule(walk, rule, &caller) && caller.target == UNKNOWN_TARGET;
}

struct rule evidence_prove(const struct walk *walk)
{
    struct rule rule;
    if (prove_by_direct_call(walk, &rule) || prove_by_prologue(walk, &rule))
        return rule;
    return (struct rule){.kind = RULE_NONE};
}

/* The lowest slot within `size` bytes of the stack pointer that holds a return address, or 0. */
static uint64_t first_return_slot(const struct walk *walk, uint64_t size, struct caller *caller)
{
    uint64_t sp = state_sp(&walk->state), word = walk->state.arch->word;
    for (uint64_t at = 0; at < MIN(size, SEARCH_WORDS * word); at += word) {
        if (examine_slot(walk, sp + at, caller))
            return sp + at;
    }
    return 0;
}

/* The frame ends `size` bytes above the register, with its return address as the last word. */
static struct rule frame_rule(const struct arch *arch, unsigned base, uint64_t size)
{
    struct rule rule = {.base = (uint8_t)base, .cfa_offset = (int32_t)size};
    if (base == arch->fp)
        rule_save(&rule, arch->fp, -2 * (int64_t)arch->word);
    /* Where calls push nothing, a frame record can be anywhere in its frame. */
    rule.flags = arch->call_pushes ? 0 : RULE_LOOSE_SP;
    rule_save(&rule, arch->link, -(int64_t)arch->word);
    return rule;
}

/* Whether a call can end up at an address that its code does not name. */
static bool can_go_anywhere(const struct caller *caller)
{
    return caller->target == UNKNOWN_TARGET || table_jumps_on(caller->site.table, caller->target);
}

/* Whether the frame pointer points at a record of a call that could have come here. */
static bool has_frame_record(const struct walk *walk)
{
    const struct state *state = &walk->state;
    const struct arch *arch = state->arch;
    uint64_t fp = state->registers.value[arch->fp];
    struct caller caller;
    return state_knows(state, arch->fp) && fp >= state_sp(state) && fp % arch->word == 0 &&
           examine_slot(walk, fp + arch->word, &caller) && can_go_anywhere(&caller);
}

struct rule evidence_record_rule(const struct arch *arch)
{
    return frame_rule(arch, arch->fp, 2 * arch->word);
}

struct rule evidence_frameless_rule(const struct arch *arch)
{
    struct rule rule =
        arch->call_pushes ? frame_rule(arch, arch->sp, arch->word) : (struct rule){0};
    rule.base = (uint8_t)arch->sp;
    rule.kept = rule_registers(arch) & ~rule.saved;
    return rule;
}

/* Where an interrupted function has its return address if it has made no frame. */
static bool examine_frameless(const struct walk *walk, struct rule *rule, struct caller *caller)
{
    *rule = evidence_frameless_rule(walk->state.arch);
    return !walk->after_call && examine_rule(walk, rule, caller);
}

static bool suggest_for_generated(const struct walk *walk, struct rule *rule)
{
    const struct arch *arch = walk->state.arch;
    struct caller caller;
    bool framed = has_frame_record(walk);
    /* If it could have a frame or none, a wrong choice would skip a caller or invent one. */
    if (examine_frameless(walk, rule, &caller) && can_go_anywhere(&caller))
        return !framed && caller.site.table;
    *rule = evidence_record_rule(arch);
    return framed;
}

bool evidence_suggest(const struct walk *walk, struct rule *rule)
{
    const struct state *state = &walk->state;
    const struct arch *arch = state->arch;
    if (!walk->site.table)
        return suggest_for_generated(walk, rule);
    /* Every frame has a return address, so taking the first one cannot skip a caller. */
    struct caller caller;
    uint64_t sp = state_sp(state), record_end = state->registers.value[arch->fp] + 2 * arch->word;
    bool framed = has_frame_record(walk);
    uint64_t slot = first_return_slot(walk, framed ? record_end - sp : ROOT_DISTANCE, &caller);
    if (!slot || (state_knows(state, arch->link) && !walk->after_call))
        return false;
    if (framed && slot + arch->word == record_end) {
        *rule = evidence_record_rule(arch);
        return true;
    }
    /* A root's return address is never left over from a call that has ended. */
    *rule = frame_rule(arch, arch->sp, slot + arch->word - sp);
    return caller.site.table &&
           table_rule(caller.site.table, caller.site.place, true)->kind == RULE_ROOT;
}

void evidence_restore_frame_pointer(struct walk *walk, const struct rule *rule)
{
    struct state *state = &walk->state;
    unsigned fp = state->arch->fp;
    uint64_t size = walk->site.table && state->arch->decode && !walk->loose_sp
                        ? table_frame_size(walk->site.table, walk->site.place)
                        : NO_FRAME_SIZE;
    if (size == NO_FRAME_SIZE)
        return;
    struct caller caller;
    state->registers.value[fp] = state_sp(state) + size;
    state->registers.known |= REGISTER_BIT(fp);
    if (!examine_rule(walk, rule, &caller))
        state->registers.known &= ~REGISTER_BIT(fp);
}
