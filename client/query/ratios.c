#include "client/query/ratios.h"

#include <math.h>
#include <string.h>

static double count_of(const struct event_counts *counts, const char *name)
{
    for (size_t i = 0; i < counts->count; i++) {
        if (strcmp(counts->names[i], name) == 0)
            return counts->values[i];
    }
    return NAN;
}

/* Each PMU counts one of the last two categories, and the other is what is left. */
static double slots_left(const struct event_counts *counts, double third)
{
    return count_of(counts, "slots-total") - count_of(counts, "slots-retired") -
           count_of(counts, "slots-frontend") - third;
}

static double wasted_slots(const struct event_counts *counts)
{
    double wasted = count_of(counts, "slots-issued") - count_of(counts, "slots-retired");
    double recovery = count_of(counts, "slots-recovery");
    if (isnan(wasted))
        return slots_left(counts, count_of(counts, "slots-backend"));
    return isnan(recovery) ? wasted : wasted + recovery;
}

static double backend_slots(const struct event_counts *counts)
{
    double counted = count_of(counts, "slots-backend");
    return isnan(counted) ? slots_left(counts, wasted_slots(counts)) : counted;
}

#define PER_KILO "per 1000 instructions"
#define SLOTS(key, title, above, derive)                                                           \
    {                                                                                              \
        "uarch", key "_percent", title, "% of slots", above, "slots-total", 100, derive            \
    }
#define SOURCE(key, title)                                                                         \
    {                                                                                              \
        "memory", "from_" key "_percent", title, "% of loads", "loads-" key, "mem-loads", 100,     \
            NULL                                                                                   \
    }

const struct ratio ratios[] = {
    {"uarch", "cpi", "CPI", "cycles per instruction", "cycles", "instructions", 1, NULL},
    {"uarch", "branch_mpki", "Br MPKI", PER_KILO, "branch-misses", "instructions", 1000, NULL},
    {"uarch", "cache_mpki", "Cache MPKI", PER_KILO, "cache-misses", "instructions", 1000, NULL},
    {"uarch", "frontend_stall_percent", "FE stall", "% of cycles", "stalled-cycles-frontend",
     "cycles", 100, NULL},
    {"uarch", "backend_stall_percent", "BE stall", "% of cycles", "stalled-cycles-backend",
     "cycles", 100, NULL},
    SLOTS("retiring", "Retiring", "slots-retired", NULL),
    SLOTS("bad_speculation", "Bad spec", NULL, wasted_slots),
    SLOTS("frontend_bound", "Frontend", "slots-frontend", NULL),
    SLOTS("backend_bound", "Backend", NULL, backend_slots),
    {"memory", "load_latency_cycles", "Latency", "cycles", "loads-cycles", "mem-loads", 1, NULL},
    SOURCE("l1", "L1"),
    SOURCE("l2", "L2"),
    SOURCE("l3", "L3"),
    SOURCE("ram", "RAM"),
    SOURCE("remote", "Remote"),
    {0},
};

double ratio_value(const struct ratio *ratio, const struct event_counts *counts)
{
    double above = ratio->derive ? ratio->derive(counts) : count_of(counts, ratio->above);
    double below = count_of(counts, ratio->below);
    if (isnan(above) || !(below > 0))
        return NAN;
    /* The events are sampled apart, so a part can come out past its whole. */
    return fmin(fmax(ratio->factor * above / below, 0), *ratio->unit == '%' ? 100 : 0x1p63);
}
