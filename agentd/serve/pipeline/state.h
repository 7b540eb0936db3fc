/* What the pipeline's files share. */
#pragma once

#include "agentd/batch/charges.h"
#include "agentd/batch/sample_rows.h"
#include "agentd/engine/perf/stale_sp.h"
#include "agentd/host/monitor.h"
#include "agentd/runtime/runtimes.h"
#include "agentd/serve/pipeline/pipeline.h"
#include "agentd/serve/pipeline/tuner.h"
#include "agentd/waits/snapshot.h"
#include "common/clock.h"

struct pipeline {
    struct pipeline_setup setup;
    struct engine *engine; /* NULL once stopped */
    Pb__Metric metric, wait_metric;
    VEC(Pb__Metric *) metrics;
    uint64_t totals_due_ns;
    size_t engine_memory;
    struct stale_sp stale_sp;
    uint64_t start_ns, stop_ns;
    uint64_t escape_ns; /* of the first process that escaped, or 0 */

    struct binaries binaries;
    struct tasks tasks;
    struct ledger ledger;
    struct runtimes *runtimes;
    struct encoder *encoder;
    struct steering *steering;
    struct tuner tuner;
    uint64_t retry_ns; /* for a change to or from captures that the engine could not make */
    struct waits waits;
    struct snapshot *snapshot;
    Pb__Snapshot *finished_snapshot; /* for the next batch */
    uint64_t waits_cost_ns; /* a lower rate would save none of it, so the tuner is not told */
    struct monitor *monitor;
    struct charges charges;
    struct sample_rows rows;
};

static inline uint64_t stream_us(const struct pipeline *pipeline, uint64_t time_ns)
{
    return (MAX(time_ns, pipeline->start_ns) - pipeline->start_ns) / NS_PER_US;
}

enum occasion {
    AT_START,
    AT_TICK,
    AT_SEAM,
    AT_END
};

void pipeline_catch_up(struct pipeline *pipeline, enum occasion occasion);
void pipeline_send_batch(struct pipeline *pipeline);
/* Sends a batch if the encoder is full. */
void pipeline_make_room(void *context);
