/* What the slowest instances of tasks did that the usual ones did not, function by function. */
#pragma once

#include "client/query/call_tree.h"

struct contrast_row {
    struct frame frame;
    double self, total; /* in all the slowest instances */
    /* For one instance, on average: with callees in a slow and in a usual one, and the extra self.
     */
    double slow, usual, extra_self;
};

struct contrast {
    uint64_t slow_count, usual_count;
    double slow_s, usual_s;        /* the mean lengths */
    VEC(struct contrast_row) rows; /* those that took longer, by `extra_self` */
};

/* The filter has `slowest`. With no metric in it, waits count too where there are any. */
MUST_USE struct error *contrast_init(struct contrast *contrast, const struct query *query);
void contrast_deinit(struct contrast *contrast);
