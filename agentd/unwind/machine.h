/*
 * Runs instructions with no data. Each register is known in terms of the registers and the stack
 * at the start of the run, or not at all. Writes that the decoder leaves out do no harm, since a
 * function must restore its callee-saved registers, and does so by the instructions that it knows.
 */
#pragma once

#include "agentd/unwind/rule.h"

struct symbolic {
    enum __attribute__((packed)) {
        SYMBOLIC_UNKNOWN,
        SYMBOLIC_SUM,    /* base + offset */
        SYMBOLIC_MEMORY, /* the word at base + offset */
    } kind;
    uint8_t base;
    int32_t offset;
};

struct machine {
    const struct arch *arch;
    struct symbolic registers[REGISTER_LIMIT];
    struct symbolic sp_at_call; /* the highest */
    struct store {
        struct symbolic address, value;
    } stores[16];
    size_t store_count;
};

void machine_init(struct machine *machine, const struct arch *arch);
/* The same, at a function's first instruction. */
void machine_init_at_entry(struct machine *machine, const struct arch *arch);
void machine_apply(struct machine *machine, const struct instruction *instruction);
/* Applies a call and its return. */
void machine_call(struct machine *machine);

/* The rule for where the run started, now that it has returned. */
bool machine_rule_at_return(const struct machine *machine, struct rule *rule);
/* The rule for where the run has got to, from a function's first instruction. */
bool machine_rule_from_entry(const struct machine *machine, struct rule *rule);
