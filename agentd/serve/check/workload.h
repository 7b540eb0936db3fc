/* A child of the session that spends about half a second as common/proof.h says, and exits. */
#pragma once

#include "common/error.h"

/* All zeroes is none. */
struct workload {
    uint32_t pid;
    int gate;
};

/* Forks, so call it before any thread starts. The child waits for workload_release(). */
MUST_USE struct error *workload_prepare(struct workload *workload);
void workload_release(struct workload *workload);
/* Ends the child, if it is still running. */
void workload_deinit(struct workload *workload);
