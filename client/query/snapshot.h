/* The threads of a snapshot: what each is doing, which are alike, and which are deadlocked. */
#pragma once

#include "client/query/selection.h"

/* In the order in which they are shown. */
enum activity {
    ACTIVITY_DEADLOCKED,
    ACTIVITY_SPINNING,
    ACTIVITY_RUNNING,
    ACTIVITY_UNINTERRUPTIBLE,
    ACTIVITY_STOPPED,
    ACTIVITY_BLOCKED,
    ACTIVITIES
};

struct seen_thread {
    const struct thread *thread;
    const Pb__Sighting *sighting; /* never NULL */
    enum activity activity;
    const char *evidence;      /* that it is spinning, or NULL */
    const struct cause *cause; /* NULL if it is running */
    char *object;              /* what it waits on, or "" */
    uint32_t first_waiter;     /* the lowest id of the threads that wait on that */
    struct seen_thread *awaits;
    bool behind_deadlock; /* it is in no cycle, but its wait cannot end before one does */

    uint32_t node;            /* if it is running, its commonest stack */
    uint32_t samples, agreed; /* all of them, and those with that stack */
    uint64_t place;           /* equal for stacks that are the same */
};

struct thread_group {
    struct seen_thread **threads; /* by object, name and id */
    size_t count;
};

struct snapshot {
    VEC(struct seen_thread) threads;
    struct seen_thread **sorted;
    VEC(struct thread_group) groups;     /* each with one activity, call and stack */
    VEC(struct seen_thread *) deadlocks; /* a thread of each cycle; `awaits` leads round it */
    size_t counts[ACTIVITIES];
    const char *hidden; /* why blocked threads could not be looked at, or NULL */
};

/* It borrows from the profile, and needs snapshot_deinit() even if it fails. */
MUST_USE struct error *snapshot_init(struct snapshot *snapshot, const struct query *query);
void snapshot_deinit(struct snapshot *snapshot);
