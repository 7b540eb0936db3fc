/*
 * Turns the kernel's records into the agent's, and lets each sample through exactly once, though
 * two events may be watching its thread. It makes no system calls.
 */
#pragma once

#include "agentd/engine/events/event_plan.h"
#include "agentd/engine/perf/ring.h"
#include "agentd/engine/perf/switch_budget.h"
#include "agentd/engine/queue.h"
#include "common/map.h"

/*
 * The events that were opened with one rate and window. While a new generation is being attached
 * both run, and a sample counts if its generation was the one in force at its time.
 */
struct generation {
    uint64_t first_id; /* the kernel's ids only rise */
    uint64_t since_ns;
    uint64_t period;
};

struct perf_parser {
    const struct perf_source *source;
    const struct arch *arch;
    struct queue *queue;
    uint32_t ignored_pid; /* the agent's own, or 0 for the idle task where whole CPUs are sampled */
    struct generation current, previous;
    bool switches; /* the rings have those too, until the budget is spent */
    struct switch_budget budget;

    /* While attaching: when each thread that inherited the current generation was created. */
    bool attaching;
    struct map births; /* 0 for one that may have inherited only a part of it */
    uint64_t opening_until_ns;
    /* A thread may have both inherited an event and been given one. The first to fire counts. */
    bool overlapping;
    struct map chosen; /* (tid, metric, CPU) to the event's id */
    uint32_t cpu_limit, metric_limit;
    struct map ran;       /* a thread that was found or born to its time on a CPU so far */
    struct map throttled; /* CPU to when it began */
    struct map events;    /* id to an index into the plan's events and their codes */
    const event_list *planned;
};

/* A ring_record_fn. The queue must be open. */
void perf_parse(void *parser, struct ring_record *record);
/* Of a sample, for any thread, with the queue closed. False if it has no 64-bit registers. */
bool perf_parse_moment(const struct perf_parser *parser, struct ring_record *sample,
                       struct moment *moment);
/* Samples with that id are of this event, which is one of `planned`. The queue must be open. */
void perf_parser_expect(struct perf_parser *parser, uint64_t id, const struct named_event *event,
                        const struct event_code *code);
/* Forgets the ids of generations before the previous one. */
void perf_parser_prune(struct perf_parser *parser);
void perf_parser_deinit(struct perf_parser *parser);
