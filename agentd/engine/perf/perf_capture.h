/*
 * Captures (see engine/capture.h) under the perf engines. Each ring gets a thread that is bound to
 * its CPU and woken by every sample. It takes that CPU as the sample's interrupt returns, so the
 * sampled thread runs no further instruction until it has been read.
 *
 * The events must have `wakeup_events` 1. The reader must then stop polling the rings, or every
 * sample would wake it too: `wake_fd` tells it when one is filling.
 */
#pragma once

#include "agentd/engine/perf/perf_parse.h"
#include "agentd/engine/perf/perf_rings.h"

struct perf_capture;

/* NULL if its threads cannot be started. */
struct perf_capture *perf_capture_start(const struct perf_rings *rings,
                                        const struct perf_parser *parser, int wake_fd);
/* Accepts NULL. */
void perf_capture_stop(struct perf_capture *capture);
