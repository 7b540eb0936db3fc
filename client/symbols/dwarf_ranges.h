/* The addresses that a DWARF entry covers. */
#pragma once

#include "client/symbols/table.h"
#include "common/dwarf_unit.h"

/* Adds a span of that value for each range that starts at or above `code_start`. */
void dwarf_ranges_read(const struct dw_unit *unit, const struct dw_entry *entry,
                       uint64_t code_start, uint32_t value, span_list *spans);
