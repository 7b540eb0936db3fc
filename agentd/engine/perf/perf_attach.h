/*
 * Opens one generation of events on every thread of some processes and of their descendants.
 * Threads created afterwards inherit them. Those created meanwhile may not, so it looks again until
 * every thread is known to be covered; the parser discards what is then sampled twice.
 */
#pragma once

#include "agentd/engine/engine.h"
#include "agentd/engine/events/event_set.h"
#include "agentd/engine/perf/perf_parse.h"
#include "agentd/engine/perf/perf_rings.h"

struct attachment {
    const struct scope *scope;
    bool wide;  /* one event for each CPU covers the scope */
    int cgroup; /* then its directory, or -1 */
    struct perf_event_attr attr;
    struct perf_rings *rings;
    struct perf_parser *parser; /* shared with the reader, so touched only with the queue open */
    struct keeper *events;
    struct event_set *others; /* the events beside CPU time, or NULL */
    uint32_t others_rate;     /* in hertz, for each */
};

/*
 * `pids` are the scope's members so far. The parser's `current.first_id` is set with the first
 * event. Processes that may not be watched are counted in `refused`; it is an error if the user
 * gave the pid of one, or if no other is left.
 */
MUST_USE struct error *perf_attach(const struct attachment *attachment, const id_list *pids,
                                   size_t *refused);

/* The rest is for any attach with perf events. */

/*
 * True if the scope is open and events for whole CPUs can cover it; `*cgroup` is then its directory
 * or stays -1. Where they are refused, it says so, and the members must be attached one by one.
 */
bool attach_can_be_wide(const struct engine_plan *plan, int cpu, int *cgroup);
/* Passes on a thread's error if it should end the attach. Else it may add the pid to `refused`. */
MUST_USE struct error *attach_judge(const struct scope *scope, uint32_t pid, struct error *error,
                                    struct map *refused);
ERROR_RESULT struct error *attach_explain_nothing(const struct map *refused);
void attach_note_refused(const struct engine_plan *plan, size_t refused);
