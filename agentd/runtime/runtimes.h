/* Finds the language runtimes in the watched processes, and lets their modules join in walks. */
#pragma once

#include "agentd/engine/engine.h"
#include "agentd/space/tasks.h"
#include "agentd/unwind/unwind.h"

/* It observes `tasks` from now on. The plan gives the queue and takes the notices. */
struct runtimes *runtimes_create(struct tasks *tasks, const struct engine_plan *plan);
/* Call it before newer records are taken: what was read of memory is older than they are. */
void runtimes_refresh(struct runtimes *runtimes);

/* unwinder_walk() for a RECORD_SAMPLE or a RECORD_LOOK of that process. */
void runtimes_walk(struct unwinder *unwinder, const struct process *process,
                   const struct record *record, struct unwind_input *input,
                   struct unwind_output *output);
