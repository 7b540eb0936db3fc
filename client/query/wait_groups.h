/* The selected waits, added up by cause, object and caller, or by lock. */
#pragma once

#include "client/query/thread_times.h"
#include "client/query/wait_caller.h"

struct wait_group {
    const char *cause;
    char *object;
    struct wait_caller caller; /* for a lock, the one that waited longest */
    bool idle;                 /* of threads that were idle throughout */
    double seconds, count;
    struct map threads; /* their lives */

    /* For a lock. */
    const struct thread *waiter; /* any one */
    uint32_t holder;             /* the tid that it was longest seen with, or 0 */
    const char *holder_name;     /* "" if unknown */
    double spin_s;
    struct map caller_ns, holder_ns;
};

/* The largest first, and idle ones last. */
struct wait_groups {
    VEC(struct wait_group) rows;
};

/* Many addresses that one caller waited on, each in a single thread, share a row. */
void wait_groups_by_cause(struct wait_groups *groups, const struct query *query,
                          const struct thread_times *times);
/* A lock that was only ever spun on has no object, and a row for each caller. */
void wait_groups_by_lock(struct wait_groups *groups, const struct query *query);
void wait_groups_deinit(struct wait_groups *groups);
