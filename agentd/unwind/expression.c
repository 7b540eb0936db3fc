#include "agentd/unwind/expression.h"

#include <dwarf.h>

#define STEP_LIMIT 256

struct machine {
    const struct state *state;
    uint64_t cfa;
    uint64_t stack[32];
    size_t depth;
    Pb__StackEnd status;
};

static uint64_t fail(struct machine *machine, Pb__StackEnd reason)
{
    if (machine->status == STEPPED)
        machine->status = reason;
    return 0;
}

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == COUNT_OF(machine->stack))
        fail(machine, END(BAD_RULE));
    else
        machine->stack[machine->depth++] =
            machine->state->arch->word == 4 ? (uint32_t)value : value;
}

static uint64_t pick(struct machine *machine, uint64_t index)
{
    return index < machine->depth ? machine->stack[machine->depth - 1 - index]
                                  : fail(machine, END(BAD_RULE));
}

static uint64_t pop(struct machine *machine)
{
    return machine->depth ? machine->stack[--machine->depth] : fail(machine, END(BAD_RULE));
}

static uint64_t register_value(struct machine *machine, uint64_t reg)
{
    const struct state *state = machine->state;
    if (reg == state->arch->link && state->arch->call_pushes)
        return state->registers.pc;
    return reg < REGISTER_LIMIT && state_knows(state, (unsigned)reg)
               ? state->registers.value[reg]
               : fail(machine, END(NO_REGISTERS));
}

static uint64_t load(struct machine *machine, uint64_t size)
{
    uint64_t value = 0;
    fail(machine, state_read(machine->state, pop(machine), &value));
    return size < sizeof(value) ? value & ((UINT64_C(1) << size * 8) - 1) : value;
}

static uint64_t combine(struct machine *machine, uint8_t atom)
{
    uint64_t right = pop(machine), left = pop(machine);
    int64_t a = (int64_t)left, b = (int64_t)right;
    switch (atom) {
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_div:
        return b == -1 ? -left : b ? (uint64_t)(a / b) : fail(machine, END(BAD_RULE));
    case DW_OP_mod:
        return right ? left % right : fail(machine, END(BAD_RULE));
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_shra:
        return (uint64_t)(a >> MIN(right, 63));
    case DW_OP_eq:
        return a == b;
    case DW_OP_ne:
        return a != b;
    case DW_OP_lt:
        return a < b;
    case DW_OP_le:
        return a <= b;
    case DW_OP_gt:
        return a > b;
    case DW_OP_ge:
        return a >= b;
    default:
        return fail(machine, END(BAD_RULE));
    }
}

/* Moves the top entry below the next `count`, and takes off the one that is then on top. */
static uint64_t sink(struct machine *machine, size_t count)
{
    uint64_t top = pick(machine, 0);
    pick(machine, count);
    if (machine->status != STEPPED)
        return 0;
    uint64_t *lowest = &machine->stack[machine->depth - 1 - count];
    memmove(lowest + 1, lowest, count * sizeof(*lowest));
    *lowest = top;
    return pop(machine);
}

/* Pops an operation's operands, and returns what it pushes. */
static uint64_t compute(struct machine *machine, const Dwarf_Op *op)
{
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return op->atom - DW_OP_lit0;
    case DW_OP_const1u ... DW_OP_consts:
        return op->number;
    case DW_OP_breg0 ... DW_OP_breg31:
        return register_value(machine, op->atom - DW_OP_breg0) + op->number;
    case DW_OP_bregx:
        return register_value(machine, op->number) + op->number2;
    case DW_OP_regx:
        return register_value(machine, op->number);
    case DW_OP_call_frame_cfa:
        return machine->cfa;
    case DW_OP_dup:
        return pick(machine, 0);
    case DW_OP_over:
        return pick(machine, 1);
    case DW_OP_pick:
        return pick(machine, op->number);
    case DW_OP_swap:
        return sink(machine, 1);
    case DW_OP_rot:
        return sink(machine, 2);
    case DW_OP_deref:
        return load(machine, sizeof(uint64_t));
    case DW_OP_deref_size:
        return load(machine, op->number);
    case DW_OP_plus_uconst:
        return pop(machine) + op->number;
    case DW_OP_neg:
        return -pop(machine);
    case DW_OP_not:
        return ~pop(machine);
    case DW_OP_abs:
        return (int64_t)pick(machine, 0) < 0 ? -pop(machine) : pop(machine);
    default:
        return combine(machine, op->atom);
    }
}

/* The index of the operation that a branch goes to, or `count`. */
static size_t branch_target(const Dwarf_Op *ops, size_t count, const Dwarf_Op *branch)
{
    uint64_t offset = branch->offset + 3 + (uint64_t)(int16_t)branch->number;
    size_t at = 0;
    while (at < count && ops[at].offset != offset)
        at++;
    return at;
}

Pb__StackEnd expression_evaluate(const struct state *state, const Dwarf_Op *ops, size_t count,
                                 uint64_t cfa, uint64_t *result)
{
    struct machine machine = {.state = state, .cfa = cfa, .status = STEPPED};
    if (count > STEP_LIMIT)
        return END(BAD_RULE);
    for (size_t at = 0, steps = 0; at < count && machine.status == STEPPED; steps++) {
        const Dwarf_Op *op = &ops[at++];
        if (steps == STEP_LIMIT)
            return END(BAD_RULE);
        if (op->atom == DW_OP_skip || op->atom == DW_OP_bra) {
            if (op->atom == DW_OP_skip || pop(&machine))
                at = branch_target(ops, count, op);
        } else if (op->atom == DW_OP_drop) {
            pop(&machine);
        } else if (op->atom != DW_OP_nop && op->atom != DW_OP_stack_value) {
            push(&machine, compute(&machine, op));
        }
    }
    *result = pop(&machine);
    return machine.status;
}
