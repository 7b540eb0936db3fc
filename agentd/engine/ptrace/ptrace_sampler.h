/*
 * Decides whether a thread is on a CPU, and if so takes a sample of it. A sample stands for the
 * time since the last round, corrected little by little so that a thread's samples add up to its
 * CPU time. Giving each one the CPU time since the last would charge one burst of work to the next.
 */
#pragma once

#include "agentd/engine/ptrace/proc_census.h"
#include "agentd/engine/ptrace/ptrace_hold.h"

struct sampler {
    struct census *census;
    struct holder holder;
    uint64_t round_ns;     /* when this round began */
    uint64_t interval_ns;  /* between rounds, on average */
    uint32_t samples;      /* in this round */
    bool punctual;         /* it got a CPU as soon as it woke */
    int own_times;         /* its schedstat */
    struct map left_alone; /* by the start of their names */
    /* Called on the sampler's thread; it takes the error. */
    void (*complain)(struct sampler *sampler, struct error *error);
    uint8_t stack[WINDOW_LARGEST];
};

/* Every call comes from one thread. `census` and `complain` are the caller's to set. */
MUST_USE struct error *sampler_init(struct sampler *sampler);
void sampler_deinit(struct sampler *sampler);

/* For a thread that has run lately, and whose stat has just been read. */
void sampler_try(struct sampler *sampler, struct member *member, struct member_thread *thread,
                 const struct task_stat *stat);
/* Sleeps until then, and samples any thread that stops late. */
void sampler_wait(struct sampler *sampler, uint64_t until_ns);
/* No later sample is to stand for the thread's time so far. */
void sampler_forgive(struct member_thread *thread);
