/* Names for a profile of several results. Each result names its own locations, by its own index. */
#pragma once

#include "client/symbols/names.h"

/* As names_load(). `results` are those that the profile was loaded from, in the same order. */
MUST_USE struct error *names_load_merged(struct result *const *results, size_t count,
                                         const struct profile *profile,
                                         const struct finalize_options *options,
                                         struct names **names);
