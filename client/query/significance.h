/* Whether two sets of runs differ by more than chance. docs/diff.md gives the reasoning. */
#pragma once

#include "common/map.h"

/* With fewer runs than this, their own spread says too little, and ASSUMED_SPREAD stands in. */
#define ENOUGH_RUNS 3
#define ASSUMED_SPREAD 0.05

/* A quantity over one side's runs. One that is never added to was 0 in that run. */
struct moments {
    double sum, squares;
};

static inline void moments_add(struct moments *moments, double value)
{
    moments->sum += value;
    moments->squares += value * value;
}

struct estimate {
    size_t runs;
    double mean, variance; /* of one run */
    double sampling;       /* the variance that sampling alone gives one run */
};

struct estimate estimate_of(struct moments moments, size_t runs);

/* The t for which Student's distribution has `risk` outside -t to t. */
double student_limit(unsigned freedom, double risk);

/*
 * Half the width of an interval around the difference of the means, which misses the true one with
 * a chance of `risk` at most. `limits` is a cache, and may start empty.
 */
double margin_between(struct estimate a, struct estimate b, double risk, struct map *limits);
