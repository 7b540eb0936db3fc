/* An engine watches a set of processes and fills a queue with records. It runs its own thread. */
#pragma once

#include "agentd/engine/events/event_plan.h"
#include "agentd/engine/watch/watch.h"

struct engine_plan {
    struct scope scope;
    const char *name; /* "" for the best that works */
    uint32_t frequency;
    bool default_rate; /* the user left the rate to Sonde */
    bool frugal; /* it runs for ever at a low rate, so waking and looking are most of its cost */
    const struct event_plan *events; /* beside CPU time; may be NULL */
    bool slow_syscalls;              /* see stale_sp.h */
    struct queue *queue;
    struct watch *watch; /* NULL without waits. It needs RECORD_SWITCH, and its turns. */
    /* Called on the main thread. */
    void (*notice)(void *context, const char *message);
    void *context;
};

struct engine {
    const struct engine_ops *ops;
    const char *name;
    char *reason; /* why it is not a better one, or NULL */
    bool pmu, kernel_sampled;
    bool polls;    /* its samples vary in weight, and have no kernel frames */
    bool captures; /* as captor_is_needed() was when it was last tuned */
    bool outdated; /* it wants a retune, even to the same rate and window */
    Pb__Metric metric;
    uint64_t start_ns;
    size_t memory; /* what it has pinned in the kernel */
    /* The rate in hertz, and the bytes of stack that a sample copies. */
    uint32_t frequency, window;
};

struct engine_ops {
    /* Queues all that has happened so far. */
    void (*flush)(struct engine *engine);
    /* Does what its own thread has no time for. It is called after records, and may be NULL. */
    void (*tend)(struct engine *engine);
    /*
     * Changes the rate and the window for these processes, with no gap and no double count. It
     * takes as large a window as it safely can, up to the one asked for. On failure nothing
     * changes.
     */
    void (*retune)(struct engine *engine, const id_list *pids, uint32_t frequency, uint32_t window);
    /*
     * Stops or restarts the sampling, so that a pause costs nothing. An engine that reports nothing
     * meanwhile queues a RECORD_FOUND for each thread of `pids` and of the newcomers at the
     * restart.
     */
    void (*pause)(struct engine *engine, bool paused, const id_list *pids);
    /* Ends the sampling and queues the rest. */
    void (*destroy)(struct engine *engine);
    /* Reads the plan's events, or gives NULL. An engine that cannot sample them lacks this. */
    Pb__Totals *(*totals)(struct engine *engine);
};

#define WINDOW_SMALLEST 8192U
#define WINDOW_LARGEST 65528U

/* Starts the engine that the plan names, or else the best whose samples are seen to arrive. */
MUST_USE struct error *engine_start(const struct engine_plan *plan, struct engine **engine);
void engine_stop(struct engine *engine);

void engine_notice(const struct engine_plan *plan, const char *format, ...) PRINTF_LIKE(2);
