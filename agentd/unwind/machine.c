#include "agentd/unwind/machine.h"

static const struct symbolic unknown = {SYMBOLIC_UNKNOWN, 0, 0};

static struct symbolic original(unsigned reg)
{
    return (struct symbolic){SYMBOLIC_SUM, (uint8_t)reg, 0};
}

static bool same(struct symbolic a, struct symbolic b)
{
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static bool is_relative_to(struct symbolic value, unsigned base)
{
    return value.kind == SYMBOLIC_SUM && value.base == base;
}

static struct symbolic plus(struct symbolic value, int32_t offset)
{
    int64_t sum = (int64_t)value.offset + offset;
    if (offset && (value.kind != SYMBOLIC_SUM || llabs(sum) > INT32_MAX / 4))
        return unknown;
    value.offset = (int32_t)sum;
    return value;
}

static struct symbolic load(const struct machine *machine, struct symbolic address)
{
    if (address.kind != SYMBOLIC_SUM)
        return unknown;
    for (size_t i = 0; i < machine->store_count; i++) {
        if (same(machine->stores[i].address, address))
            return machine->stores[i].value;
    }
    address.kind = SYMBOLIC_MEMORY;
    return address;
}

static void store(struct machine *machine, struct symbolic address, struct symbolic value)
{
    size_t at = 0;
    while (at < machine->store_count && !same(machine->stores[at].address, address))
        at++;
    if (address.kind != SYMBOLIC_SUM || at == COUNT_OF(machine->stores))
        return;
    machine->stores[at] = (struct store){address, value};
    machine->store_count += at == machine->store_count;
}

void machine_init(struct machine *machine, const struct arch *arch)
{
    *machine = (struct machine){.arch = arch};
    for (unsigned reg = 0; reg < REGISTER_LIMIT; reg++)
        machine->registers[reg] = original(reg);
}

void machine_init_at_entry(struct machine *machine, const struct arch *arch)
{
    machine_init(machine, arch);
    if (arch->call_pushes)
        store(machine, original(arch->sp), original(arch->link));
}

void machine_apply(struct machine *machine, const struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        struct symbolic *reg = &machine->registers[effect->reg];
        if (effect->kind == EFFECT_LOSE) {
            *reg = unknown;
            continue;
        }
        struct symbolic sum = plus(machine->registers[effect->base], effect->offset);
        if (effect->kind == EFFECT_STORE)
            store(machine, sum, *reg);
        else
            *reg = effect->kind == EFFECT_LOAD ? load(machine, sum) : sum;
    }
}

void machine_call(struct machine *machine)
{
    const struct arch *arch = machine->arch;
    struct symbolic sp = machine->registers[arch->sp], highest = machine->sp_at_call;
    if (sp.kind == SYMBOLIC_SUM &&
        (!is_relative_to(highest, sp.base) || sp.offset > highest.offset))
        machine->sp_at_call = sp;
    FOR_EACH_REGISTER(reg, ~(arch->callee_saved | REGISTER_BIT(arch->sp)))
        machine->registers[reg] = unknown;
}

static bool gives_return_address(const struct rule *rule, const struct arch *arch)
{
    return (rule->saved | (arch->call_pushes ? 0 : rule->kept)) & REGISTER_BIT(arch->link);
}

bool machine_rule_at_return(const struct machine *machine, struct rule *rule)
{
    const struct arch *arch = machine->arch;
    struct symbolic cfa = machine->registers[arch->sp], at_call = machine->sp_at_call;
    if (cfa.kind != SYMBOLIC_SUM || (cfa.base == arch->sp && cfa.offset < (int)arch->call_pushes))
        return false;
    /* No frame at a call: that one never returns, and the run went on into the next function. */
    if (is_relative_to(at_call, cfa.base) && cfa.offset - at_call.offset <= (int)arch->call_pushes)
        return false;
    *rule = (struct rule){.flags = RULE_FROM_CODE, .base = cfa.base, .cfa_offset = cfa.offset};
    FOR_EACH_REGISTER(reg, rule_registers(arch)) {
        struct symbolic value = machine->registers[reg];
        if (same(value, original(reg)))
            rule->kept |= REGISTER_BIT(reg);
        else if (value.kind == SYMBOLIC_MEMORY && value.base == cfa.base)
            rule_save(rule, reg, value.offset - cfa.offset);
    }
    return gives_return_address(rule, arch);
}

static const struct store *find_save(const struct machine *machine, unsigned reg)
{
    for (size_t i = 0; i < machine->store_count; i++) {
        const struct store *saved = &machine->stores[i];
        if (same(saved->value, original(reg)) && is_relative_to(saved->address, machine->arch->sp))
            return saved;
    }
    return NULL;
}

bool machine_rule_from_entry(const struct machine *machine, struct rule *rule)
{
    const struct arch *arch = machine->arch;
    const struct store *saved_fp = find_save(machine, arch->fp);
    bool framed = saved_fp && same(saved_fp->address, machine->registers[arch->fp]);
    unsigned base = framed ? arch->fp : arch->sp;
    int32_t cfa = (int32_t)arch->call_pushes;
    if (!is_relative_to(machine->registers[base], arch->sp))
        return false;
    *rule = (struct rule){.flags = RULE_FROM_CODE,
                          .base = (uint8_t)base,
                          .cfa_offset = cfa - machine->registers[base].offset};
    FOR_EACH_REGISTER(reg, rule_registers(arch)) {
        const struct store *saved = find_save(machine, reg);
        if (saved)
            rule_save(rule, reg, saved->address.offset - cfa);
        else if (same(machine->registers[reg], original(reg)))
            rule->kept |= REGISTER_BIT(reg);
    }
    return gives_return_address(rule, arch);
}
