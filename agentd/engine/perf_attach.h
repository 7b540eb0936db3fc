/*
 * Opens one generation of events on every thread of some processes and of their descendants.
 * Threads created afterwards inherit them. Those created meanwhile may not, so it looks again until
 * every thread is known to be covered; the parser discards what is then sampled twice.
 */
#pragma once

#include "agentd/engine/engine.h"
#include "agentd/engine/keeper.h"
#include "agentd/engine/perf_parse.h"
#include "agentd/engine/perf_rings.h"

struct attachment {
    const struct scope *scope;
    bool wide;  /* one event for each CPU covers the scope */
    int cgroup; /* then its directory, or -1 */
    struct perf_event_attr attr;
    struct perf_rings *rings;
    struct perf_parser *parser; /* shared with the reader, so touched only with the queue open */
    struct keeper *events;
};

/*
 * `pids` are the scope's members so far. The parser's `current.first_id` is set with the first
 * event. Processes that may not be watched are counted in `refused`; it is an error if the user
 * gave the pid of one, or if no other is left.
 */
MUST_USE struct error *perf_attach(const struct attachment *attachment, const id_list *pids,
                                   size_t *refused);
