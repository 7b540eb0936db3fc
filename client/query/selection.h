/*
 * The first step of every view and export: apply the filters, and add up the samples that are left
 * by process and stack. It is one pass over the samples, and all that follows depends only on the
 * number of distinct stacks.
 */
#pragma once

#include "client/query/filter.h"

struct selected_stack {
    const char *process;
    uint32_t node;
    uint32_t samples; /* pseudo-samples are not counted */
    double weight;
    double wait_s; /* the waiting there, for a table that shows it beside the weight */
};

struct selection {
    VEC(struct selected_stack) stacks; /* each pair of process name and node once */
    double total;
    uint64_t samples;
    double grain; /* the weight of a typical sample; 0 if there is none, or waits are included */
    const char *metric;
    size_t first_metric, last_metric; /* the profile's that it stands for */
    bool in_seconds;
};

/* Fails if the profile has no such metric. */
MUST_USE struct error *selection_init(struct selection *selection, const struct query *query);
void selection_deinit(struct selection *selection);
/* Fails as that would, without the work. Gives the range of the profile's metrics that it takes. */
MUST_USE struct error *selection_check(const struct query *query, size_t *first, size_t *last);
/* For each node, 1 if it is on a selected stack and else 0. For free(). */
uint32_t *selection_nodes(const struct selection *selection, const struct profile *profile);

/* As much of a sample as is within the filter's window. */
struct sample_part {
    const struct sample *sample;
    uint32_t node; /* the stack to show: the sample's, unless `own_code` has cut it back */
    double weight;
    const struct cause *cause; /* NULL unless it is a wait */
    double waits;
    uint64_t begin_us, length_us; /* the time that a wait is spread over; else the length is 0 */
};

typedef void sample_part_fn(void *context, const struct sample_part *part);
/* For views that need more than stacks: each sample of that metric that passes the other filters.
 * They must be ones that selection_init() accepts.
 */
void selection_each(const struct query *query, size_t metric, sample_part_fn *each, void *context);

/* Equal steps of time. The last may be cut short. */
struct steps {
    uint64_t begin_us, end_us, step_us;
    size_t count;
};

/* Adds the selection's weight to `totals`, one for each step. A wait is shared among its steps. */
MUST_USE struct error *selection_spread(const struct query *query, const struct steps *steps,
                                        double *totals);

/* The one frame of a node below NODE_FIRST_FRAME: "[kernel]", "[truncated]" and so on. */
const char *special_node_name(uint32_t node);
