/* Which modules of two recordings are the same program or library, though rebuilt or renamed. */
#pragma once

#include "client/query/runs.h"

/* Modules of either side that are the same share one of these. */
struct module_pair {
    const char *name;           /* the new side's, if it has one */
    const struct module *first; /* of those that share it */
    bool several_builds;        /* so that addresses in it cannot be compared */
    bool on_side[SIDES];
    bool named[SIDES]; /* it has more symbols there than those that it exports */
};

struct module_pairs {
    VEC(struct module_pair) list;
    uint32_t *of_module[SIDES]; /* indexes into the list */
};

void module_pairs_init(struct module_pairs *pairs, const struct query *base,
                       const struct query *new);
void module_pairs_deinit(struct module_pairs *pairs);
