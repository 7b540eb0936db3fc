/* What the tables of weights share. */
#pragma once

#include "client/query/event_weights.h"
#include "client/query/ranking.h"
#include "client/view/event_columns.h"
#include "client/view/views.h"

/* What a call needs to be in a text tree, and a module to have its advice in text. */
#define LEAST_SHARE 0.005

/* Self and total, each with its share and that share's error. Text has one of the errors. */
void add_weight_columns(struct wide_table *wide, const struct selection *selection, bool by_total);
void add_weight_cells(struct wide_table *wide, const struct selection *selection, double self,
                      double total);
/* The waiting in it, and that with its callees'. */
void add_wait_columns(struct wide_table *wide, const struct query *query,
                      const struct selection *selection);
void add_wait_cells(struct wide_table *wide, const struct ranked *row);

enum layout_of_rows {
    LAYOUT_FLAT,
    LAYOUT_TOP_DOWN,
    /* These are of rearranged calls, for which the events are not weighed. */
    LAYOUT_BOTTOM_UP,
    LAYOUT_CALLERS,
    LAYOUT_CALLEES,
};

void print_functions(const struct query *query, const struct view_options *options,
                     const struct weighed_tree *weighed, const struct ranking *ranking,
                     enum layout_of_rows layout);

/* Also says why there are none, if the focus is on a function that was never sampled. */
void warn_of_few_samples(const struct query *query, const struct view_options *options,
                         const struct selection *selection);
