/* Annotations of all that a typed name stands for, each beside its counterpart in a base. */
#pragma once

#include "client/query/annotation.h"

struct annotated {
    const char *module;     /* its name */
    struct annotation new;  /* one that has no lines says why in `no_code` */
    struct annotation base; /* all zeroes if there is no base */
};

struct annotated_set {
    VEC(struct annotated) functions; /* at least one; the heaviest first */
};

/*
 * `base` may be NULL. Fails as functions_find() does if neither side has the function, or if the
 * filters leave nothing of it. Needs annotated_set_deinit() even then.
 */
MUST_USE struct error *annotated_set_init(struct annotated_set *set, const struct query *base,
                                          const struct query *new, const char *typed,
                                          const struct source_options *options);
void annotated_set_deinit(struct annotated_set *set);
