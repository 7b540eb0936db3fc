/* Finds out by trying, never from version numbers, how this kernel lets an event be sampled. */
#pragma once

#include "agentd/engine/events/event_names.h"

#include <linux/perf_event.h>

struct perf_source {
    struct perf_event_attr attr; /* all but the period, the window and when it starts */
    uint64_t per_second;         /* the count for a second on a CPU */
    uint64_t clock_offset;       /* added to the kernel's times, it gives CLOCK_MONOTONIC */
    struct named_event by_core;  /* where cores differ, the config for each kind; else no codes */
};

/* Succeeds only if samples of the calling thread arrived. The error names the cause and remedy. */
MUST_USE struct error *perf_probe(uint32_t type, uint64_t config, struct perf_source *source);

/* Whether the source's events can also report each switch of thread. */
bool perf_has_switches(const struct perf_source *source);

/* Why an event of that type did not open, by errno, with the remedy. */
ERROR_RESULT struct error *perf_explain_refusal(uint32_t type);

/* perf_event_open's `pid`, `cpu` and `flags`. */
struct perf_place {
    int subject, cpu;
    unsigned long flags;
};

int perf_open_at(const struct perf_event_attr *attr, struct perf_place place, int leader);
/* For one thread (0: the caller) on one CPU (-1: any). */
int perf_open(const struct perf_event_attr *attr, uint32_t tid, int cpu);
/* All that runs on a CPU, within the cgroup open at `cgroup` unless that is -1. */
struct perf_place perf_place_wide(int cgroup, int cpu);
/* An event that gives nothing but switch records, so that those can be turned off by themselves. */
struct perf_event_attr perf_attr_for_switches(const struct perf_event_attr *beside);
