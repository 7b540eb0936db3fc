/* Weighs one call tree by every event at once, for tables that have a column for each. */
#pragma once

#include "client/query/call_tree.h"

enum event_weighing {
    WEIGH_FRAMES, /* each frame's own */
    WEIGH_CALLS,  /* each call's, with all that it calls */
};

struct weighed_tree {
    struct selection selection; /* by the filter's metric; stacks that only others saw weigh 0 */
    struct call_tree tree;
    size_t event_count;   /* the profile's metrics from METRIC_FIRST_EVENT on */
    double *event_totals; /* by event */
    double *events;       /* see weighed_events() */
};

MUST_USE struct error *weighed_tree_init(struct weighed_tree *weighed, const struct query *query,
                                         enum grouping grouping, enum event_weighing weighing);
void weighed_tree_deinit(struct weighed_tree *weighed);

/* A weight for each event, of the frame or the call with that id. */
static inline const double *weighed_events(const struct weighed_tree *weighed, uint32_t id)
{
    return weighed->events + id * weighed->event_count;
}
