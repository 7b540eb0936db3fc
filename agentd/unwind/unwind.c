#include "agentd/unwind/unwind.h"

#include "agentd/unwind/evidence.h"
#include "agentd/unwind/guide.h"

/* More than the kernel puts on the stack for a signal, with the largest vector state. */
#define SIGNAL_FRAME_LIMIT (16 * KIB)
#define PREFETCH_DISTANCE 1024
#define CACHE_LINE 64

struct unwinder {
    const struct arch *arch;
    struct tables tables;
};

struct unwinder *unwinder_create(const struct arch *arch)
{
    struct unwinder *unwinder = NEW(struct unwinder);
    unwinder->arch = arch;
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    tables_deinit(&unwinder->tables);
    free(unwinder);
}

void unwinder_forget(struct unwinder *unwinder, struct binary *binary)
{
    if (binary->unwind)
        tables_remove(binary->unwind);
}

static inline Pb__StackEnd restore_by_offsets(struct state *state, const struct rule *rule)
{
    const struct arch *arch = state->arch;
    struct registers *registers = &state->registers;
    if (!state_knows(state, rule->base))
        return END(NO_REGISTERS);
    uint64_t cfa = registers->value[rule->base] + (uint64_t)rule->cfa_offset;
    uint32_t known = (registers->known & rule->kept) | rule->saved | REGISTER_BIT(arch->sp);
    const int16_t *slot = rule->slots;
    FOR_EACH_REGISTER(reg, rule->saved) {
        Pb__StackEnd status =
            state_restore(state, reg, cfa + (uint64_t)*slot++, &registers->value[reg]);
        if (status != STEPPED && reg == arch->link)
            return status;
        if (status != STEPPED)
            known &= ~REGISTER_BIT(reg);
    }
    registers->value[arch->sp] = cfa;
    registers->known = known;
    return STEPPED;
}

/* Makes the restored link register the pc. `sp` is the stack pointer before the step. */
static inline Pb__StackEnd return_to_caller(struct walk *walk, uint8_t flags, uint64_t sp)
{
    struct state *state = &walk->state;
    unsigned link = state->arch->link;
    /* Only a function that has made no call can have no frame, so every walk ends. */
    if (!state_knows(state, link) || (state_sp(state) == sp && walk->after_call))
        return END(BAD_RULE);
    if (state_sp(state) < sp)
        return END(OTHER_STACK);
    uint64_t pc = state->registers.value[link] & walk->code_mask;
    if ((flags & RULE_FROM_CODE) && !evidence_is_return_address(walk, pc))
        return END(NO_RULE);
    state->registers.pc = pc;
    state->registers.known &= ~REGISTER_BIT(link);
    walk->after_call = !(flags & RULE_INTERRUPTS);
    walk->loose_sp = flags & RULE_LOOSE_SP;
    return STEPPED;
}

static Pb__StackEnd step_over_signal(struct walk *walk)
{
    struct state *state = &walk->state;
    uint64_t sp = state_sp(state);
    struct cursor stack = cursor_over(state->stack, state->stack_size);
    struct registers interrupted = {0};
    cursor_take(&stack, sp - state->stack_address);
    state->arch->registers_from_signal(&stack, &interrupted);
    if (stack.failed)
        return state->past_copy;
    state->registers = interrupted;
    walk->after_call = false;
    /* The handler has a stack of its own. The interrupted function is still known. */
    if (state_sp(state) - sp > SIGNAL_FRAME_LIMIT)
        state->past_copy = END(OTHER_STACK);
    if (state_sp(state) <= sp) {
        state->past_copy = END(OTHER_STACK);
        state->stack_size = 0;
    }
    return STEPPED;
}

static inline Pb__StackEnd step(struct walk *walk, const struct rule *rule)
{
    struct state *state = &walk->state;
    uint64_t sp = state_sp(state);
    unsigned result = state->arch->result;
    Pb__StackEnd status;
    if (rule->kind == RULE_OFFSETS) {
        if ((rule->flags & RULE_AFTER_CLONE) && state_knows(state, result) &&
            state->registers.value[result] == 0)
            return END(WHOLE);
        if (!state_knows(state, rule->base) && rule->base == state->arch->fp)
            evidence_restore_frame_pointer(walk, rule);
        status = restore_by_offsets(state, rule);
    } else if (rule->kind == RULE_EXPRESSIONS) {
        status = table_step(walk->site.table, walk->site.place, walk->after_call, state);
    } else if (rule->kind == RULE_SIGNAL) {
        return step_over_signal(walk);
    } else {
        return rule->kind == RULE_ROOT          ? END(WHOLE)
               : rule->kind == RULE_OTHER_STACK ? END(OTHER_STACK)
                                                : END(BAD_RULE);
    }
    return status == STEPPED ? return_to_caller(walk, rule->flags, sp) : status;
}

static inline bool locate_pc(struct walk *walk)
{
    uint64_t pc = walk->state.registers.pc;
    const struct mapping *mapping = walk->site.mapping;
    if (!mapping || pc <= mapping->start || pc >= mapping->end)
        return walk_locate(walk, pc, walk->after_call, &walk->site);
    walk->site.place = pc - mapping->start + mapping->offset;
    return true;
}

/* NULL if no rule holds for every stack. */
static inline const struct rule *rule_for(struct walk *walk)
{
    struct unwind_table *table = walk->site.table;
    if (!table)
        return NULL;
    const struct rule *rule = table_rule(table, walk->site.place, walk->after_call);
    if (rule->kind == RULE_UNPROVEN) {
        struct rule proven = evidence_prove(walk);
        rule = table_set_rule(table, walk->site.place, walk->after_call, &proven);
    }
    return rule->kind == RULE_NONE ? NULL : rule;
}

/* Without the stack pointer, a frame is found from where its rule puts the frame record. */
static Pb__StackEnd step_from_record(struct walk *walk, const struct rule *rule)
{
    unsigned fp = walk->state.arch->fp;
    if (rule->kind == RULE_ROOT)
        return END(WHOLE);
    if (rule->kind != RULE_OFFSETS || !(rule->saved & REGISTER_BIT(fp)))
        return END(NO_RULE);
    struct rule rebased = *rule;
    rebased.flags |= RULE_FROM_CODE;
    rebased.base = (uint8_t)fp;
    rebased.cfa_offset = -rule_slot(rule, fp);
    return step(walk, &rebased);
}

static Pb__StackEnd step_on_evidence(struct walk *walk)
{
    struct rule rule;
    if (!walk->site.table && !site_is_generated(&walk->site))
        return END(NO_FILE);
    if (!walk->state.arch->decode || !evidence_suggest(walk, &rule))
        return END(NO_RULE);
    return step(walk, &rule);
}

/* The copy is cold, and each read depends on the last. Returns how much of it is on its way. */
static inline size_t prefetch_stack(const struct state *state, size_t fetched)
{
    size_t at = state_sp(state) - state->stack_address;
    size_t wanted = MIN(at + PREFETCH_DISTANCE, state->stack_size);
    for (fetched = MAX(fetched, at); fetched < wanted; fetched += CACHE_LINE)
        __builtin_prefetch(state->stack + fetched);
    return fetched;
}

/* Names the walk's frame, and moves to its caller. */
static inline Pb__StackEnd step_natively(struct walk *walk, struct frame *frame)
{
    const struct rule *rule = rule_for(walk);
    uint8_t flags = rule ? rule->flags : 0;
    bool called = (walk->after_call && !(flags & RULE_TRAMPOLINE)) || (flags & RULE_PAST_END);
    *frame = (struct frame){walk->site.mapping->binary, walk->site.place - called};
    return !rule            ? step_on_evidence(walk)
           : walk->loose_sp ? step_from_record(walk, rule)
                            : step(walk, rule);
}

static Pb__StackEnd step_beside(struct walk *walk, struct unwind_guide *guide,
                                struct unwind_output *output)
{
    struct native_frame native;
    native.registers = walk->state.registers;
    Pb__StackEnd status = step_natively(walk, &native.frame);
    native.end = status == STEPPED ? state_sp(&walk->state) : 0;
    bool kept = guide->beside(guide, walk, &native);
    return kept && !unwind_output_add(output, native.frame) ? END(DEPTH) : status;
}

Pb__StackEnd unwind_step_by(struct walk *walk, const struct rule *rule)
{
    return step(walk, rule);
}

static bool is_bare(const struct walk *walk)
{
    if (!walk->site.table)
        return site_is_generated(&walk->site);
    const struct rule *rule = table_rule(walk->site.table, walk->site.place, walk->after_call);
    return rule->kind == RULE_UNPROVEN || rule->kind == RULE_NONE || (rule->flags & RULE_FROM_CODE);
}

/* GUIDE_PASS if the guide has neither named the frame nor stepped over it. */
static Pb__StackEnd step_guided(struct walk *walk, struct unwind_guide *guide,
                                struct unwind_output *output, size_t *confirmed)
{
    size_t count = output->count;
    uint64_t sp = state_sp(&walk->state);
    Pb__StackEnd status = guide->step && is_bare(walk) ? guide->step(guide, walk) : GUIDE_PASS;
    if (status == GUIDE_PASS && output->count > count)
        return step_on_evidence(walk);
    if (status == GUIDE_PASS)
        return guide->beside && !site_is_generated(&walk->site) ? step_beside(walk, guide, output)
                                                                : status;
    *confirmed = output->count;
    return status == STEPPED && state_sp(&walk->state) < sp ? END(OTHER_STACK) : status;
}

static Pb__StackEnd walk_frames(struct walk *walk, struct unwind_guide *guide,
                                struct unwind_output *output)
{
    Pb__StackEnd status = STEPPED;
    size_t confirmed = 0, fetched = 0;
    output->count = 0;
    for (size_t steps = 0; status == STEPPED; steps++) {
        fetched = prefetch_stack(&walk->state, fetched);
        if (!locate_pc(walk))
            return END(NO_MAPPING);
        if (MAX(steps, output->count) == UNWIND_FRAME_LIMIT)
            return END(DEPTH);
        status = guide ? step_guided(walk, guide, output, &confirmed) : GUIDE_PASS;
        if (status == GUIDE_PASS)
            status = step_natively(walk, &output->frames[output->count++]);
        if (walk->site.table)
            confirmed = output->count;
    }
    /* Calls within generated code cannot be checked, so a chain of them that breaks is dropped. */
    if (status == END(NO_RULE))
        output->count = MIN(output->count, confirmed + 1);
    return status;
}

/* A signature takes the bits above those that the process's addresses need. */
static uint64_t code_mask(const struct arch *arch, const struct address_space *space)
{
    if (!arch->signs_return || !space->mappings.count)
        return UINT64_MAX;
    uint64_t highest = space->mappings.items[space->mappings.count - 1].end - 1;
    return UINT64_MAX >> __builtin_clzll(highest | 1);
}

void unwinder_walk(struct unwinder *unwinder, const struct unwind_input *input,
                   struct unwind_output *output)
{
    const struct registers *registers = input->registers;
    const struct arch *arch = unwinder->arch;
    if (registers->compat && arch->compat)
        arch = arch->compat;
    struct walk walk;
    walk.state.arch = arch;
    walk.state.registers = *registers;
    walk.state.stack = input->stack;
    walk.state.stack_address = registers->value[arch->sp];
    walk.state.stack_size = input->stack_size;
    walk.state.past_copy = input->window_full ? END(WINDOW) : END(UNREADABLE);
    walk.state.missed = &output->missed;
    output->missed = 0;
    output->copy_end = walk.state.stack_address + input->stack_size;
    walk.site = (struct site){0};
    walk.after_call = walk.loose_sp = false;
    walk.tables = &unwinder->tables;
    walk.space = input->space;
    walk.code_mask = code_mask(arch, input->space);

    tables_trim(&unwinder->tables);
    if (state_knows(&walk.state, arch->sp)) {
        output->end = walk_frames(&walk, input->guide, output);
    } else {
        const struct mapping *leaf = address_space_find(input->space, registers->pc);
        if (leaf)
            output->frames[0] =
                (struct frame){leaf->binary, registers->pc - leaf->start + leaf->offset};
        output->count = leaf != NULL;
        output->end = END(NO_REGISTERS);
    }
    output->last_sp = state_sp(&walk.state);
    uint64_t used = output->last_sp - walk.state.stack_address;
    output->stack_used =
        output->end == END(WINDOW) ? input->stack_size : MIN(used, input->stack_size);
}
