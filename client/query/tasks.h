/* Which instances of tasks the filters choose, what they add up to, and which samples they hold. */
#pragma once

#include "client/query/selection.h"

struct task_total {
    uint32_t task;
    uint64_t count, unfinished; /* the count and the percentiles are of those that finished */
    double total_s, running_s;
    double median_s, p99_s, max_s;
};

struct task_totals {
    VEC(struct task_total) rows; /* by total time */
};

/* An instance counts if it begins in the filter's time. Fails if it names a task that is not there.
 */
MUST_USE struct error *task_totals_init(struct task_totals *totals, const struct query *query);
void task_totals_deinit(struct task_totals *totals);

/* One instance, or several that began at some time within `span_us`. */
struct task_part {
    uint32_t task, thread;
    uint64_t begin_us, span_us;
    uint64_t count; /* 0 for one that is unfinished */
    double total_s;
    const struct task_instance *instance; /* NULL unless it is listed */
};

typedef void task_part_fn(void *context, const struct task_part *part);
/* What those totals add up: task by task, the longest first. */
MUST_USE struct error *tasks_each(const struct query *query, task_part_fn *each, void *context);

/* The times when each thread was in a chosen instance. A frame holds all of its process. */
struct task_cover {
    const struct profile *profile; /* NULL if the filter does not ask for tasks */
    VEC(struct covered) spans;
    bool has_frames;
};

MUST_USE struct error *task_cover_init(struct task_cover *cover, const struct query *query);
void task_cover_deinit(struct task_cover *cover);
/* The share, from 0 to 1, of a thread's time from then on. With no length it is 0 or 1. */
double task_cover_share(const struct task_cover *cover, uint32_t thread, uint64_t time_us,
                        double length_s);
/* The same for a wait that has sightings. */
double task_cover_sighted_share(const struct task_cover *cover, uint32_t thread,
                                const struct wait *wait);
