/* Names for a profile that is a part of another, with no trace of the rest. */
#pragma once

#include "client/symbols/names.h"

/*
 * Writes the index of `result`, from which `part` was loaded. `origins` has, for each of that
 * profile's modules, its id in `whole`.
 */
MUST_USE struct error *names_write_subset(struct result *result, const struct profile *part,
                                          const uint32_t *origins, const struct profile *whole,
                                          const struct names *names);
