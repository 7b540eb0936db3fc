/*
 * Where each thread of one process is now. Every thread gets a look before any engine starts, and
 * only those that it finds running are sampled. What it holds lasts until the agent ends, and no
 * thread may be retired meanwhile.
 */
#pragma once

#include "agentd/waits/waits.h"

struct snapshot;

/* Looks at every thread, and narrows the scope to the running ones. It needs `waits->finder`. */
MUST_USE struct error *snapshot_take(struct waits *waits, struct scope *scope,
                                     struct snapshot **snapshot);
void snapshot_add_sample(struct snapshot *snapshot, const struct record *sample);
/* Call it every few milliseconds. True once enough is known of the running threads. */
bool snapshot_is_ready(struct snapshot *snapshot);
/* Sends a wait row for each thread, and returns what goes with the last of them. */
Pb__Snapshot *snapshot_finish(struct snapshot *snapshot);
