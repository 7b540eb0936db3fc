/* The events of one run, beside CPU time: those that the user named, and an analysis's. */
#pragma once

#include "agentd/engine/events/event_analyses.h"
#include "agentd/engine/events/event_check.h"
#include "proto/wire.pb-c.h"

#define NAMED_EVENT_LIMIT 24

/* A sampled load adds to these metrics, which follow its event's own in this order. */
enum load_metric {
    LOAD_CYCLES = 1,
    LOAD_FROM_L1,
    LOAD_FROM_L2,
    LOAD_FROM_L3,
    LOAD_FROM_RAM,
    LOAD_FROM_REMOTE,
    LOAD_FROM_OTHER,
    LOAD_METRICS,
};

/* All zeroes is one with no events. */
struct event_plan {
    enum event_use use;
    event_list events;
    VEC(Pb__Metric) metrics; /* from metric 1 on */
    VEC(char *) notices;     /* what was left out or changed, and why */
    /* Names that only libpfm4 may know. If there are any, the plan is not ready. */
    VEC(Pb__UnknownEvent *) unknown;
};

/* An event that the user named either works or is an error. An analysis takes what it can get. */
MUST_USE struct error *event_plan_make(struct event_plan *plan, const struct pmus *pmus,
                                       const Pb__Start *start);
void event_plan_deinit(struct event_plan *plan);

/* NULL if the event can be put to that use here; else why not, and what would help. */
MUST_USE struct error *event_availability(const struct pmus *pmus, const char *name,
                                          enum event_use use);

/* Where a load was served from, by the kernel's PERF_SAMPLE_DATA_SRC. */
enum load_metric load_source(uint64_t data_source);
