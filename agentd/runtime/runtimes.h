/* Finds the language runtimes in the watched processes, and lets their modules join in walks. */
#pragma once

#include "agentd/engine/engine.h"
#include "agentd/space/tasks.h"
#include "agentd/unwind/unwind.h"

struct runtimes_setup {
    struct tasks *tasks;            /* which are observed from now on */
    const struct engine_plan *plan; /* gives the queue, and takes the notices */
    const struct sweeper *sweeper;  /* a launched command's, or NULL */
    /* See runtime_rename(). It gets the plan's context. */
    void (*rename)(void *context, uint64_t offset, struct frame real);
};

struct runtimes *runtimes_create(const struct runtimes_setup *setup);
/* Call it about twice a second, and before the last batch. */
void runtimes_settle(struct runtimes *runtimes, bool last);
/* Call it before newer records are taken: what was read of memory is older than they are. */
void runtimes_refresh(struct runtimes *runtimes);

/* unwinder_walk() for a RECORD_SAMPLE or a RECORD_LOOK of that process. */
void runtimes_walk(struct unwinder *unwinder, const struct process *process,
                   const struct record *record, struct unwind_input *input,
                   struct unwind_output *output);
