/*
 * Decides the stack window and the sampling rate from what the samples have needed and cost.
 * It only decides: the engine carries it out, and may give less.
 */
#pragma once

#include "agentd/unwind/unwind.h"

struct setting {
    uint32_t frequency, window;
};

/* All zeroes is a new one. The caller adds to the counts. */
struct tuner {
    bool governs;        /* the user left the rate to Sonde */
    uint64_t samples;    /* these are since the last change */
    uint64_t cut;        /* stacks deeper than the window */
    uint64_t overflows;  /* times that a ring was full */
    uint64_t sampled_ns; /* the CPU time that the samples stand for */
    uint64_t cost_ns;    /* the agent's time on them */
    uint64_t copied;     /* bytes of stack */
    size_t events;       /* how many a change would have to open */
    bool has_grown;
    size_t deepest; /* the most stack that one needed */
    uint64_t calm_until_ns, calm_ns;
};

/* Counts a sample that stood for `cpu_ns` and had `copied` bytes of stack. */
void tuner_note(struct tuner *tuner, uint64_t cpu_ns, size_t copied,
                const struct unwind_output *walk);
/* Returns what to ask the engine for, which is `current` if all is well. */
struct setting tuner_advise(struct tuner *tuner, struct setting current, uint64_t now);
