/* Says what kind of symbols a module has, where they came from, and what would improve them. */
#pragma once

#include "client/symbols/symbolizer.h"

/* The fields of struct module_names. */
struct assessment {
    const char *symbols, *origin;
    char *advice; /* for g_free() */
};

/* `distribution` is as in the target's Host message. */
struct assessment assess_module(const struct module *module, const struct symbolizer *symbolizer,
                                const char *distribution);
