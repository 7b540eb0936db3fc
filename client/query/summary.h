/* The totals that say how far a profile can be trusted, within the filters. */
#pragma once

#include "client/query/wait_groups.h"

#define STACK_ENDS PB__STACK_END__STACK_END_FIRST_NODE

struct unnamed_module {
    uint32_t module;
    double seconds;
};

struct sampled_event {
    const struct metric *metric;
    double count;
    uint64_t samples;
};

struct host_summary {
    const char *name;
    struct map streams; /* a set */
    bool finished;
    double duration_s;
    struct time_split split; /* of all but the idle threads */
    uint64_t samples, lost_samples;
};

struct summary {
    const Pb__Header *header; /* the first stream's */
    size_t stream_count;
    VEC(struct host_summary) hosts; /* the busiest first */
    GPtrArray *notices; /* the agents', each once, and with its host if only one had it */
    bool finished;
    double duration_s; /* of the longest stream */
    double paused_s;   /* likewise */
    double cpu_s, wait_s;
    struct thread_times threads; /* these two are empty if waits were not recorded */
    struct wait_groups waits;
    double kernel_s, unsampled_s; /* the parts of cpu_s that no sample stands for */
    double unnamed_s;             /* the part whose innermost function has no name */
    uint64_t samples, lost_samples;
    double share_error;                 /* sampling_error() at its largest */
    char *shortfall;                    /* sampling_shortfall() */
    uint64_t stack_ends[STACK_ENDS];    /* samples, by Pb__StackEnd */
    VEC(struct loss) losses;            /* those of one cause that are close in time are joined */
    VEC(struct unnamed_module) unnamed; /* largest first */
    VEC(struct sampled_event) events;
    VEC(struct mark) marks; /* in order */
    uint64_t dropped_tasks, unplaced_tasks;
    uint64_t stream_bytes, file_bytes, agent_peak_rss_bytes;
    double agent_cpu_s;
};

/* It is about CPU time whatever the filter's metric, but fails if there is no such metric. */
MUST_USE struct error *summary_init(struct summary *summary, const struct query *query);
void summary_deinit(struct summary *summary);
