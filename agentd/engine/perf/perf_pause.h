/*
 * Switches off and on every perf event that the calling thread has opened, with the copies that
 * threads have inherited, whichever process holds the descriptors. While they are off the kernel
 * does nothing for them and reports nothing.
 */
#pragma once

#include "agentd/engine/engine.h"
#include "agentd/engine/perf/perf_rings.h"

void perf_pause(void);
/* Queues a RECORD_FOUND for each thread of `pids` and of the scope's newer members. */
void perf_resume(const struct perf_rings *rings, const struct scope *scope, const id_list *pids,
                 struct queue *queue);
