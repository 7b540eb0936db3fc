/*
 * Each thread's CPU time by the kernel's own accounting, which also covers what gave no sample:
 * time in the kernel that may not be sampled, lost samples, and the last part of a period.
 */
#pragma once

#include "agentd/space/tasks.h"

typedef void cpu_time_fn(void *context, struct thread *thread, uint64_t total_ns,
                         uint64_t system_ns);

struct ledger {
    struct tasks *tasks;
    bool splits; /* the time in the kernel is wanted too */
    bool polled; /* an exited thread's time was read from the kernel, so no turn is missing */
    bool paused;
    cpu_time_fn *report;
    void (*closed)(void *context, struct thread *thread); /* it is about to be retired */
    void *context;
    uint64_t roots_ns; /* what the named processes have used, by their own clocks */
    uint32_t untimed;  /* threads that ended with their last time unknown; the user resets it */
    size_t turn;       /* where the round of quiet threads has got to */
};

/*
 * Reports and retires the threads that have exited. Of the living, it reports the busy ones and a
 * few more in turn, or else every one. All records so far must have been applied.
 */
void ledger_settle(struct ledger *ledger, bool everyone);
/* A pause has begun or ended: up to each thread's next look, only its samples count. */
void ledger_interrupt(struct ledger *ledger, bool paused);
