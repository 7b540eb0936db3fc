#include "agentd/unwind/cfi.h"

#include "agentd/unwind/expression.h"

#include <dwarf.h>

/* Where a row says that the caller's value of one register is. */
struct location {
    enum {
        UNDEFINED,
        UNCHANGED,
        IN_MEMORY,
        COMPUTED
    } kind;
    Dwarf_Op room[3], *ops;
    size_t count;
};

static void locate(Dwarf_Frame *row, unsigned column, struct location *location)
{
    if (dwarf_frame_register(row, (int)column, location->room, &location->ops, &location->count))
        location->kind = UNDEFINED;
    else if (!location->count)
        location->kind = location->ops ? UNDEFINED : UNCHANGED;
    else if (location->ops[location->count - 1].atom == DW_OP_stack_value ||
             location->ops[0].atom == DW_OP_regx)
        location->kind = COMPUTED;
    else
        location->kind = IN_MEMORY;
}

/* libdw builds in `room` only the plain forms, which are the CFA and perhaps an offset. */
static bool is_plain(const struct location *location, int64_t *offset)
{
    if (location->ops != location->room || location->ops[0].atom != DW_OP_call_frame_cfa)
        return false;
    bool has_offset = location->count > 1 && location->ops[1].atom == DW_OP_plus_uconst;
    *offset = has_offset ? (int64_t)location->ops[1].number : 0;
    return true;
}

/* An undefined callee-saved register counts as unchanged: libdw's default for rbx is wrong. */
static bool is_kept(const struct location *location)
{
    return location->kind == UNDEFINED || location->kind == UNCHANGED;
}

static bool sp_is_cfa(Dwarf_Frame *row, const struct arch *arch, struct location *sp)
{
    int64_t offset;
    locate(row, arch->sp, sp);
    return is_kept(sp) || (sp->kind == COMPUTED && is_plain(sp, &offset) && offset == 0);
}

static enum rule_kind compact(Dwarf_Frame *row, const struct arch *arch, unsigned return_column,
                              struct rule *rule)
{
    struct location location;
    Dwarf_Op *cfa;
    size_t count;
    locate(row, return_column, &location);
    if (location.kind == UNDEFINED)
        return RULE_ROOT;
    if (dwarf_frame_cfa(row, &cfa, &count) || !count)
        return RULE_BAD;
    int64_t offset = (int64_t)cfa->number2;
    if (count > 1 || cfa->atom != DW_OP_bregx || cfa->number >= REGISTER_LIMIT ||
        offset != (int32_t)offset || return_column != arch->link ||
        !sp_is_cfa(row, arch, &location))
        return RULE_EXPRESSIONS;
    rule->base = (uint8_t)cfa->number;
    rule->cfa_offset = (int32_t)offset;
    FOR_EACH_REGISTER(reg, rule_registers(arch)) {
        locate(row, reg, &location);
        if (is_kept(&location))
            rule->kept |= REGISTER_BIT(reg);
        else if (location.kind != IN_MEMORY || !is_plain(&location, &offset) ||
                 !rule_save(rule, reg, offset))
            return RULE_EXPRESSIONS;
    }
    return RULE_OFFSETS;
}

bool cfi_rule(Dwarf_CFI *cfi, const struct arch *arch, uint64_t address, struct rule *rule,
              uint64_t *end)
{
    AUTO_FREE Dwarf_Frame *row = NULL;
    if (dwarf_cfi_addrframe(cfi, address, &row))
        return false;
    bool signal = false;
    int return_column = dwarf_frame_info(row, NULL, end, &signal);
    *rule = (struct rule){.flags = signal ? RULE_INTERRUPTS | RULE_TRAMPOLINE : 0};
    rule->kind = (uint8_t)compact(row, arch, (unsigned)return_column, rule);
    return true;
}

static Pb__StackEnd recover(const struct state *state, const struct location *location,
                            unsigned reg, uint64_t cfa, uint64_t *value)
{
    if (is_kept(location))
        return state_restore(state, reg, 0, value);
    Pb__StackEnd status = expression_evaluate(state, location->ops, location->count, cfa, value);
    if (status != STEPPED || location->kind == COMPUTED)
        return status;
    return state_restore(state, reg, *value, value);
}

Pb__StackEnd cfi_step(Dwarf_CFI *cfi, uint64_t address, struct state *state)
{
    const struct arch *arch = state->arch;
    AUTO_FREE Dwarf_Frame *row = NULL;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_cfi_addrframe(cfi, address, &row))
        return END(NO_RULE);
    if (dwarf_frame_cfa(row, &ops, &count))
        return END(BAD_RULE);
    unsigned return_column = (unsigned)dwarf_frame_info(row, NULL, NULL, NULL);
    struct registers caller = {.known = REGISTER_BIT(arch->sp)};
    struct location location;
    uint64_t cfa = 0;
    Pb__StackEnd status = expression_evaluate(state, ops, count, 0, &cfa);
    caller.value[arch->sp] = cfa;
    if (status == STEPPED && !sp_is_cfa(row, arch, &location))
        status = recover(state, &location, arch->sp, cfa, &caller.value[arch->sp]);
    if (status != STEPPED || return_column >= REGISTER_LIMIT)
        return status == STEPPED ? END(BAD_RULE) : status;
    FOR_EACH_REGISTER(reg, rule_registers(arch)) {
        unsigned column = reg == arch->link ? return_column : reg;
        locate(row, column, &location);
        status = recover(state, &location, column, cfa, &caller.value[reg]);
        if (status == STEPPED)
            caller.known |= REGISTER_BIT(reg);
        else if (reg == arch->link)
            return status;
    }
    state->registers = caller;
    return STEPPED;
}
