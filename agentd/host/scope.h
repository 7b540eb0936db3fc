/* Which processes a recording is about. */
#pragma once

#include "agentd/host/procfs.h"
#include "common/error.h"
#include "common/map.h"
#include "proto/wire.pb-c.h"

enum scope_kind {
    SCOPE_LAUNCHED, /* the one pid has yet to exec, and is sampled from then on */
    SCOPE_PIDS,     /* each must be reached */
    SCOPE_NAME,     /* those that can be reached */
    SCOPE_CGROUP,
    SCOPE_SYSTEM,
};

struct scope {
    enum scope_kind kind;
    id_list pids;  /* the processes that were named; none for an open scope */
    bool children; /* their descendants count too */
    char *cgroup;  /* its directory */
    /* If not NULL, an engine leaves alone each thread that is there and is not in this set. */
    const struct map *threads;
};

static inline bool scope_has_thread(const struct scope *scope, uint32_t tid)
{
    return !scope->threads || map_find(scope->threads, tid);
}

/* For a launch, the caller adds the pid. */
MUST_USE struct error *scope_resolve(const Pb__Start *start, struct scope *scope);

/* True if processes can join that are nobody's children. Such a recording never ends by itself. */
static inline bool scope_is_open(const struct scope *scope)
{
    return scope->kind == SCOPE_CGROUP || scope->kind == SCOPE_SYSTEM;
}

/* Appends to `pids`, which holds the members known so far, the others that there are now. */
void scope_complete(const struct scope *scope, id_list *pids);
