/* Finds out by trying, never from version numbers, how this kernel lets an event be sampled. */
#pragma once

#include "common/error.h"

#include <linux/perf_event.h>

struct perf_source {
    struct perf_event_attr attr; /* all but the period, the window and when it starts */
    uint64_t per_second;         /* the count for a second on a CPU */
    uint64_t clock_offset;       /* added to the kernel's times, it gives CLOCK_MONOTONIC */
};

/* Succeeds only if samples of the calling thread arrived. The error names the cause and remedy. */
MUST_USE struct error *perf_probe(uint32_t type, uint64_t config, struct perf_source *source);

/* perf_event_open, for one thread (0: the caller) on one CPU (-1: any). */
int perf_open(const struct perf_event_attr *attr, uint32_t tid, int cpu);
/* The same for all that runs on a CPU, within the cgroup open at `cgroup` unless that is -1. */
int perf_open_wide(const struct perf_event_attr *attr, int cgroup, int cpu);
