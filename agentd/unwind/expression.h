/* DWARF expressions, as far as call frame information may use them. */
#pragma once

#include "agentd/unwind/state.h"

#include <elfutils/libdw.h>

/* Leaves the top of the expression's stack in `result`, and returns STEPPED. Loops are cut off. */
Pb__StackEnd expression_evaluate(const struct state *state, const Dwarf_Op *ops, size_t count,
                                 uint64_t cfa, uint64_t *result);
