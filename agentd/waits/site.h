/* A place where a thread has been seen to wait: its stack, its call and its object. */
#pragma once

#include "agentd/batch/wait_columns.h"
#include "agentd/host/sockets.h"
#include "agentd/space/tasks.h"
#include "agentd/unwind/unwind.h"

/* Time that has yet to be sent: `length_ns` of the stretch from `begin_ns` to `end_ns`. */
struct stretch {
    uint64_t begin_ns, end_ns, length_ns;
    double count;
};

struct wait_site {
    struct stretch time;
    /* Its share of the thread's unseen waits: by their time, and by their number. */
    double time_votes, count_votes;
    uint64_t voted_ns;
    VEC(struct wait_sighting) sightings; /* of `time`, if they are wanted */

    struct wait_cause cause;
    uint64_t futex; /* as the process sees it */
    Pb__StackEnd end;
    size_t depth;
    struct frame frames[]; /* innermost first; each holds its binary */
};

typedef VEC(struct wait_site *) site_list;

/* The caller sets the first three, and the rest starts as zeroes. */
struct site_finder {
    struct binaries *binaries;
    struct unwinder *unwinder;
    struct unwind_output *scratch;

    struct sockets sockets;
    uint64_t sockets_paid_ns;
    size_t frames; /* in all sites */
};

/* Unwinds a RECORD_LOOK, and finds its site in the thread's list or adds it. */
struct wait_site *site_find(struct site_finder *finder, site_list *sites,
                            const struct thread *thread, const struct record *record);
void site_destroy(struct site_finder *finder, struct wait_site *site);
