/* The engines that sample with perf events: `pmu` on cycles, and `cpu-clock` on a timer. */
#pragma once

#include "agentd/engine/engine.h"
#include "agentd/engine/perf/perf_probe.h"

MUST_USE struct error *perf_engine_start(const struct engine_plan *plan,
                                         const struct perf_source *source, struct engine **engine);
