/* What watch.c, which looks at threads, shares with records.c, which follows them. */
#pragma once

#include "agentd/engine/watch/thread.h"
#include "agentd/engine/watch/watch.h"
#include "common/map.h"

#include <pthread.h>

#define STACK_ROOM (64 * KIB)

/* Each use is paid for with `price_ns` of the clock's time, and `burst_ns` can be saved up. */
struct allowance {
    uint64_t price_ns, burst_ns, paid_ns;
};

typedef VEC(struct watched *) watched_list;

struct watch {
    struct queue *queue;
    const struct scope *scope;

    /* These are touched only with the queue open. */
    struct map threads;
    watched_list listed; /* all that may be in a wait that has not been seen, in their turn */
    uint64_t begin_ns;   /* the first record's time, which the threads that were there count from */
    uint64_t short_ns;   /* the short waits since the last turn */
    uint64_t bustle, priced_ns;
    bool begun, ended, resting, lost_records;

    /* The rest is for whoever has the turn. */
    pthread_mutex_t turn;
    struct allowance short_waits, long_waits;
    uint64_t due_ns;      /* for a look at short waits */
    uint64_t complete_ns; /* the last turn that passed over nobody */
    uint64_t last_turn_ns, lively_until_ns;
    unsigned seed;
    bool frugal;
    bool polls;       /* set with the queue open too */
    size_t next_slot; /* where polling has got to */
    watched_list chosen;
    uint8_t stack[STACK_ROOM];
};

/* All of these need the queue open. */

/* The queue's observer. */
void watch_observe(void *context, const struct record *record);
/* It has run, or may have, and only a look can tell what it is doing now. */
void watch_doubt(struct watch *watch, struct watched *thread, uint64_t since_ns);
void watch_remove(struct watch *watch, struct watched *thread, uint64_t time_ns);
