/*
 * The selected samples of every metric, added up by thread, step of time and stack, for a view that
 * filters them again by itself. Between any two edges of steps the slices weigh what a selection
 * with that --time does.
 */
#pragma once

#include "client/query/selection.h"

struct slice_cell {
    uint32_t stack;
    double weight;
};

/* Its weights are spread evenly over its time, which is one step unless it is a longer wait. */
struct slice {
    size_t metric;
    uint32_t life; /* the thread's */
    uint64_t begin_us, end_us;
    double unit; /* the weight of one of its samples, which the others often have too */
    const struct slice_cell *cells;
    size_t count;
};

typedef void slice_fn(void *context, const struct slice *slice);

/* What the cells' `stack` stands for. */
struct sliced_stacks {
    struct selection selection; /* by the filter's metric, with no processes; a node may recur */
    VEC(uint32_t) causes;       /* for each of those; CAUSE_UNKNOWN unless it is a wait */
};

/* The filter's window in at most `most` steps of 1, 2 or 5 times a power of ten. */
struct steps fine_steps_of(const struct query *query, size_t most);

/* One thread and step may have several slices. The filter is one that selection_check() accepts. */
void slices_each(const struct query *query, const struct steps *steps, slice_fn *each,
                 void *context, struct sliced_stacks *stacks);
void sliced_stacks_deinit(struct sliced_stacks *stacks);
