/* The hosts that a recording of many could not see through, kept in the result's `failures`. */
#pragma once

#include "client/store/tables.h"

#define FAILURES_MEMBER "failures"

/* Replaces the list. A host's name has no tab or newline. */
MUST_USE struct error *failures_write(struct result *result, const struct host_failure *failures,
                                      size_t count);
/* Adds those of the result, if it has any, to the profile's. */
void failures_read(struct tables *tables, const struct result *result);
