/*
 * Keeps CPU samples in a sixth of their usual room, for a profile that is loaded condensed. They
 * cannot be added up as they come, because what each weighs is known only at its stream's end.
 */
#pragma once

#include "client/store/profile.h"

/* One thread's samples, under all its names. All zeroes is an empty one. */
struct sample_log {
    VEC(uint32_t) words; /* nodes, each behind its weight and its thread where those change */
    uint32_t weight, thread;
};

#define LOG_WEIGHT (1U << 31) /* the rest is a float, which this bit would make negative */
#define LOG_THREAD (1U << 30)

static inline void sample_log_add(struct sample_log *log, const struct sample *sample)
{
    union {
        float number;
        uint32_t bits;
    } weight = {(float)sample->weight};
    VEC_RESERVE(&log->words, log->words.count + 3);
    uint32_t *end = log->words.items + log->words.count;
    if (log->weight != (weight.bits | LOG_WEIGHT))
        *end++ = log->weight = weight.bits | LOG_WEIGHT;
    if (log->thread != (sample->thread | LOG_THREAD))
        *end++ = log->thread = sample->thread | LOG_THREAD;
    *end++ = sample->node;
    log->words.count = (size_t)(end - log->words.items);
}

/* Adds up one stream's logs by node. */
struct condenser {
    struct profile *profile;
    const struct sieve *sieve;
    struct condensed *sums; /* by node */
    VEC(uint32_t) nodes;    /* those that have any */
};

/* Turns a raw weight into seconds. `place` is where its sample is among the log's words. */
typedef double weigh_fn(const void *context, size_t place, double raw);

void condenser_init(struct condenser *condenser, struct profile *profile,
                    const struct sieve *sieve);
/* Frees the log. `weigh` may change its rule at the place `turn`, and nowhere else. */
void condenser_add(struct condenser *condenser, struct sample_log *log, size_t turn,
                   weigh_fn *weigh, const void *context);
/* Puts the sums among the profile's samples, at that time, and frees the condenser. */
void condenser_finish(struct condenser *condenser, uint64_t time_us);
