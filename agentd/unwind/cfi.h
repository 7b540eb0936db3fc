/* Call frame information, which libdw decodes. Addresses are the file's own. */
#pragma once

#include "agentd/unwind/rule.h"
#include "agentd/unwind/state.h"

#include <elfutils/libdw.h>

/* False if `cfi` is NULL or does not cover the address. The rule holds up to `*end`. */
bool cfi_rule(Dwarf_CFI *cfi, const struct arch *arch, uint64_t address, struct rule *rule,
              uint64_t *end);
/* The step for RULE_EXPRESSIONS: it restores the caller's registers, the link register included. */
Pb__StackEnd cfi_step(Dwarf_CFI *cfi, uint64_t address, struct state *state);
