/* Tables for a module whose names the target sent: a runtime's, or a part of the kernel. */
#pragma once

#include "client/store/profile.h"
#include "client/symbols/table.h"

/* Each symbol is a function, and a runtime's symbols are all in one unit. */
void listed_outline(const struct module *module, struct table *outline);
void listed_unit(const struct module *module, struct table *unit);
/* The symbol that holds the offset, or NULL. */
const struct module_symbol *listed_symbol_at(const struct module *module, uint64_t offset);
