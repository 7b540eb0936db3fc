/* From an event's name, as perf spells it, to the codes that this machine's PMUs take for it. */
#pragma once

#include "agentd/host/pmus.h"
#include "common/nearest.h"

#define EVENT_NAME_SIZE NEAREST_SIZE
#define MOST_PRECISE 3U

/* An interrupt costs thousands of cycles, so more often than this a program would hardly run. */
#define FLOOR_EVERY_CYCLE 100000
#define FLOOR_MISSES 10000

struct named_event {
    char name[EVENT_NAME_SIZE];
    struct event_code codes[CORE_PMU_LIMIT]; /* for different CPUs */
    size_t code_count;                       /* 0 if the name is unknown */

    bool user, kernel;   /* the modes that were asked for; neither means all that is allowed */
    unsigned precise;    /* as in perf_event_attr */
    bool best_precision; /* less than `precise` will do */
    bool loads;          /* its samples have a latency and a data source */
    bool kernel_only;    /* it never happens in user mode */
    uint64_t least_period;

    /* Set by event_check(). */
    bool user_only;
    unsigned exclusions;

    /* Set by event_plan_make(). */
    uint32_t metric;
    uint64_t period; /* 0: the kernel adjusts it to keep to a rate */
};

struct unknown_name {
    char stem[EVENT_NAME_SIZE]; /* less the modifiers */
    struct nearest nearest;
};

/*
 * `encoding`, unless it is "", is read in place of the name's stem. A name that is merely unknown
 * is no error: it gives no codes, and fills in `unknown`.
 */
MUST_USE struct error *event_parse(const struct pmus *pmus, const char *name, const char *encoding,
                                   struct named_event *event, struct unknown_name *unknown);

/* Adds the code for one PMU, its counts multiplied by `scale`. */
MUST_USE struct error *event_add_code(const struct pmus *pmus, const char *pmu, const char *terms,
                                      double scale, struct named_event *event);
/* Gives a generic hardware or cache event, or a raw one, a code for each kind of core. */
void event_set_generic(const struct pmus *pmus, uint32_t type, uint64_t config,
                       struct named_event *event);

/* NULL if the event does not exist on that CPU. -1 stands for any CPU. */
const struct event_code *event_code_on(const struct named_event *event, int cpu);
bool event_uses_pmu(const struct named_event *event);
