/* Names addresses in a binary's data, such as those of its locks. */
#pragma once

#include "client/symbols/sources.h"
#include "client/symbols/table.h"

/* Fills in and seals `variables->code`, as an outline has functions. */
void variables_list(const struct sources *sources, struct table *variables);
/* "NAME", "NAME+0xOFFSET" or, with no symbol, "MODULE+0xADDRESS". For g_free(). */
char *variables_name(const struct table *variables, const char *module, uint64_t address);
