/* What a function is called in every view. Results are for g_free(). */
#pragma once

#include "client/symbols/sources.h"

char *label_of_symbol(const struct module *module, const char *symbol);
/* For a function that starts at that address and has no symbol. */
char *label_of_unnamed(const struct module *module, const struct sources *sources, uint64_t start);
