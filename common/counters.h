/* A value for each Counter in proto/machine.proto. All zeroes has none. */
#pragma once

#include "common/base.h"
#include "proto/machine.pb-c.h"

#define COUNTER(name) PB__COUNTER__COUNTER_##name
#define COUNTER_LIMIT 64

struct counters {
    uint64_t present; /* a bit for each */
    uint64_t value[COUNTER_LIMIT];
};

static inline bool counter_is_level(unsigned counter)
{
    return counter >= COUNTER(RUN_QUEUE);
}

static inline bool counters_have(const struct counters *counters, unsigned counter)
{
    return counters->present >> counter & 1;
}

static inline void counters_add(struct counters *counters, unsigned counter, uint64_t amount)
{
    counters->present |= UINT64_C(1) << counter;
    counters->value[counter] += amount;
}
