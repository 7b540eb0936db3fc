/* What the machine did in a stretch of the recording, and what in that is worth pointing out. */
#pragma once

#include "client/query/selection.h"
#include "common/counters.h"

/* The filter's window in at most `most` steps of a round length; 1 is the window whole. */
struct steps steps_of(const struct query *query, size_t most);

struct statistic {
    double covered_s; /* the time that readings cover; 0 if the machine lacks the counter */
    double sum;       /* a total's growth, or a level times seconds */
    double cpu_s;     /* that time on each CPU of the machine */
    double peak;      /* the highest mean of one reading */
    double peak_a_cpu;
};

/* A total's growth a second, or a level's mean. */
static inline double statistic_mean(const struct statistic *statistic)
{
    return statistic->covered_s > 0 ? statistic->sum / statistic->covered_s : 0;
}

struct machine_step {
    struct statistic counters[COUNTER_LIMIT];
};

/*
 * One for each step, for the caller to free. A reading is shared among the steps that it spans.
 * Over several streams a sum is that of all, and a mean and a peak are those of one machine.
 */
struct machine_step *machine_over(const struct query *query, const struct steps *steps);

struct other_process {
    uint32_t pid;
    const char *name, *host;
    struct statistic cpu; /* in microseconds, over the whole window */
};

typedef VEC(struct other_process) other_list;
/* The processes that were busy and not profiled, busiest first. */
void machine_others(const struct query *query, const struct steps *window, other_list *others);
