/*
 * A call tree rearranged around functions, into lists for ranking_of_calls() that use its frames.
 * A stack that has a function several times counts once, for the innermost of them.
 */
#pragma once

#include "client/query/call_tree.h"

struct inversion {
    const bool *wanted; /* by frame; NULL for all */
    /* Callers that a ranking with these would leave out are not looked for. */
    size_t limit;
    double least_share;
    bool by_self;
};

/*
 * The wanted functions, each with its callers below it, and theirs below them. A caller has the
 * part of the function's self and total weights that came through it. A function that calls itself
 * directly is listed once.
 */
void callers_of(const struct call_tree *tree, const struct inversion *inversion,
                call_list *callers);

/* The wanted functions, each with all that it calls from anywhere. It takes a pass for each. */
void callees_of(const struct call_tree *tree, const bool *wanted, call_list *callees);
