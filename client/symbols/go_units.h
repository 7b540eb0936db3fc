/* Lines and inlined calls from Go's table, where a unit is a run of neighbouring functions. */
#pragma once

#include "client/symbols/table.h"
#include "common/go_table.h"

/* Numbers from here on are Go's units, and those below are DWARF's. */
#define FIRST_GO_UNIT UINT32_C(0x80000000)

void go_units_list(const struct go_table *go, span_list *units);
/* `function_data` is what go_function_data() gave. */
void go_unit_read(const struct go_table *go, uint64_t function_data, uint32_t number,
                  struct table *table);
