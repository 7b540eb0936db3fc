/*
 * A plan's events, opened for any number of threads and CPUs, and their totals. Beside them at each
 * place is a reference event that is always running. An event that ran for less time than that had
 * to share a counter with others.
 */
#pragma once

#include "agentd/engine/events/event_plan.h"
#include "agentd/engine/perf/keeper.h"

/* Every event in a set is read in this format. */
#define EVENT_READ_FORMAT (PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_ID)

/* All zeroes is one with no events. */
struct event_set {
    const event_list *events;
    VEC(int) cpus;           /* or just -1, for events that follow a thread to any CPU */
    struct reading *carried; /* by slot: what is added to the open descriptors' readings */
    Pb__Totals totals;
};

/* The caller has set `events` and `cpus`. */
void event_set_init(struct event_set *set);
void event_set_deinit(struct event_set *set);

/* Called for each new descriptor, before the keeper takes it. */
typedef struct error *event_opened_fn(void *context, int fd, const struct named_event *event,
                                      const struct event_code *code);

struct event_opening {
    struct keeper *keeper;
    struct perf_event_attr attr; /* with a rate, for events that have no period of their own */
    event_opened_fn *opened;     /* may be NULL */
    void *context;
};

/* `place.cpu` is the set's CPU at `index`. It takes `reference`, which is already open there. */
MUST_USE struct error *event_set_open(struct event_set *set, const struct event_opening *opening,
                                      struct perf_place place, size_t index, int reference);

/* The totals go on from the descriptors of `from`, which may be NULL, to those of `to`. */
void event_set_hand_over(struct event_set *set, struct keeper *from, struct keeper *to);
/* The result lasts until the next call. NULL if the keeper's processes do not answer. */
Pb__Totals *event_set_read(struct event_set *set, struct keeper *keeper);
