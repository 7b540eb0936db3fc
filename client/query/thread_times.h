/* Where each thread's time went, and how many threads ran at once. */
#pragma once

#include "client/query/selection.h"

struct time_split {
    double running_s, runnable_s, blocked_s;
};

static inline double time_split_total(struct time_split split)
{
    return split.running_s + split.runnable_s + split.blocked_s;
}

struct thread_time {
    const struct thread *thread; /* under its last name; NULL if the filters leave it no time */
    struct time_split split;
    double waits;
    uint64_t samples; /* real ones, of the CPU */
    bool idle;        /* blocked for all of the filter's window */
};

struct thread_times {
    struct thread_time *lives; /* by a thread's `life` */
    size_t count;
    struct time_split active; /* of all but the idle threads */
    double idle_s;
    size_t active_count, idle_count;
};

/* These ignore the filter's metric. */
void thread_times_init(struct thread_times *times, const struct query *query);
void thread_times_deinit(struct thread_times *times);

typedef VEC(double) seconds_list;

/*
 * The seconds of the window during which 0, 1, 2... threads ran, estimated from their CPU time.
 * Streams are counted apart, and their seconds added up.
 */
void concurrency_of(const struct query *query, seconds_list *levels);
