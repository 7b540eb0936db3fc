/*
 * The engines that need no perf events. Both watch /proc on a timer: `ptrace` also stops each
 * thread that is on a CPU for a sample, and `proc` takes none, which leaves the threads' times.
 */
#pragma once

#include "agentd/engine/engine.h"

MUST_USE struct error *ptrace_engine_start(const struct engine_plan *plan, struct engine **engine);
MUST_USE struct error *proc_engine_start(const struct engine_plan *plan, struct engine **engine);
