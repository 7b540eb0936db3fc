/* From the name of a function as a user typed it, to the functions that it stands for. */
#pragma once

#include "client/query/selection.h"

struct function {
    uint32_t name;   /* for names_string() */
    uint32_t module; /* the first of its kin that has it: see module_kin() */
};

struct functions {
    VEC(struct function) list; /* by name */
};

/*
 * Finds those on any recorded stack, inlined or not, whatever the filters. `typed` is a whole name,
 * or else one without its parameters, then its template arguments and return type, then its outer
 * scopes; only the closest of these kinds of match count. NAME@MODULE chooses a module.
 *
 * There is at least one, and several for overloads or for a name that is in several modules. If
 * there is none, the error says whether the function is in a binary and was never sampled, or else
 * gives the nearest name. Call functions_deinit() even then.
 */
MUST_USE struct error *functions_find(struct functions *functions, const struct query *query,
                                      const char *typed);
void functions_deinit(struct functions *functions);
