/*
 * Decides when the kernel's two records at each context switch cost a program more than exact waits
 * are worth. Each turn on a CPU has a price, which the clock and the turns' own lengths pay off. A
 * burst is covered by what was saved before it. All zeroes is a new one.
 */
#pragma once

#include "common/clock.h"

/* The records of one turn take about a hundredth of this. */
#define TURN_PRICE_NS (120 * NS_PER_US)
/* Where the agent's own time counts too. */
#define FRUGAL_TURN_PRICE_NS NS_PER_MS
#define MOST_SAVED_NS (5 * NS_PER_S)
#define MOST_OWED_NS (250 * NS_PER_MS)

struct switch_budget {
    uint64_t paid_ns; /* the time at which the turns so far will have been paid for */
    bool frugal, spent;
};

static inline void switch_budget_pay(struct switch_budget *budget, uint64_t end_ns,
                                     uint64_t length_ns)
{
    uint64_t price_ns = budget->frugal ? FRUGAL_TURN_PRICE_NS : TURN_PRICE_NS;
    uint64_t earliest_ns = end_ns - MIN(end_ns, MOST_SAVED_NS);
    uint64_t paid_ns = (budget->paid_ns ?: end_ns) + price_ns;
    budget->paid_ns = MAX(paid_ns - MIN(paid_ns, length_ns), earliest_ns + price_ns);
    budget->spent |= budget->paid_ns > end_ns + MOST_OWED_NS;
}
