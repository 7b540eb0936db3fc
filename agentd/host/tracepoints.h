/* The kernel's tracepoints, by the names that tracefs gives them. */
#pragma once

#include "common/error.h"
#include "common/nearest.h"

/*
 * Sets the id of SYSTEM:NAME. If there is no such tracepoint it sets 0, and offers those that there
 * are to `nearest`. It is an error if tracefs is out of reach. `root` is as in struct pmus.
 */
MUST_USE struct error *tracepoint_find(const char *root, const char *name, uint64_t *id,
                                       struct nearest *nearest);
