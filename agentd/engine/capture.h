/*
 * An interpreter keeps its frames on the heap, where they change as soon as the thread runs on. So
 * the engines let a later stage read a thread at the moment of each sample or look, while it stands
 * still. That stage keeps what it reads, and finds it again by the thread and the record's time.
 */
#pragma once

#include "agentd/engine/look.h"

struct moment {
    uint32_t pid, tid;
    uint64_t time_ns, sp;
    /* Not 0: the thread has only been kept from its CPU, and after this it has probably run. */
    uint64_t deadline_ns;
    bool needs_witness; /* it has run unless its stack is still as the sample has it */
    uint64_t turns;     /* not 0: it was blocked, and has run unless look_turns() is still this */
};

/* Called on any thread, for any process. It should not sleep before a deadline. */
typedef void capture_fn(const struct moment *moment);

/* All zeroes is one that captures nothing. */
struct captor {
    capture_fn *_Atomic take;
    _Atomic uint64_t cost_ns; /* of the perf engines' captures, until the tuner is told */

    /* The rest is for the main thread. */
    bool grudging;    /* a few samples that need captures are no reason to wake for all */
    uint64_t samples; /* of any program */
    uint64_t paid_samples, needed_samples, needed_ns;
};

/* Says that a process that needs captures has appeared, or has been sampled. */
void captor_need(struct captor *captor, capture_fn *take, uint64_t time_ns);
/* Whether samples should wake the agent: not once many have gone by that needed no capture. */
bool captor_is_needed(const struct captor *captor);

static inline void captor_take(const struct captor *captor, const struct moment *moment)
{
    capture_fn *take = captor->take;
    if (take)
        take(moment);
}

/* For what look_at() has just given. */
void captor_take_look(const struct captor *captor, uint32_t pid, uint32_t tid,
                      const struct look *look);
