/*
 * Maps a ring for each online CPU. Each belongs to an idle event on the agent itself, and the
 * events that sample are redirected into it, so it outlives any thread and never polls as hung up.
 */
#pragma once

#include "agentd/engine/perf/perf_probe.h"
#include "agentd/engine/perf/ring.h"

struct perf_rings {
    struct ring *rings;
    int *owners;
    size_t count;
    size_t size;      /* of each */
    size_t watermark; /* the reader is woken at so many bytes */
};

/* The size that an ordinary user is sure of, unless another profiler has taken it. */
#define RING_USUAL_SIZE (512 * KIB)

/* Takes smaller rings where lockable memory is short. */
MUST_USE struct error *perf_rings_init(struct perf_rings *rings, const struct perf_source *source);
void perf_rings_deinit(struct perf_rings *rings);
/* The kernel reports a loss only ahead of the next record, so write one where that may be owed. */
void perf_rings_prompt_losses(struct perf_rings *rings);
