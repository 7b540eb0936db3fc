/*
 * RHEL 6 and 7 do not save the user's stack pointer on the fast path into a system call. A sample
 * there has an older one, from which the unwinder would find callers that are whole and wrong.
 */
#pragma once

#include "agentd/engine/engine.h"

/* All zeroes is a kernel without the fault. */
struct stale_sp {
    bool present, cured;
    int tracepoint; /* while it is cured */
};

/*
 * Tries this kernel, and says so in a notice if it has the fault. If the plan asks, it cures that
 * until stale_sp_deinit(), with a tracepoint that puts the whole host on the slow path.
 */
MUST_USE struct error *stale_sp_init(struct stale_sp *stale, const struct engine_plan *plan);
void stale_sp_deinit(struct stale_sp *stale);

/*
 * For a sample in the kernel whose user pc is at that offset of a file, or for -1 only in the
 * thread's memory. Unless it is sure to be in a fault or an interrupt, its stack pointer is marked
 * as unknown. No caller can be verified then: earlier calls of the same function have left return
 * addresses just as good.
 */
void stale_sp_distrust(struct registers *registers, uint32_t tid, int file, uint64_t offset);
