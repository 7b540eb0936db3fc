/* Opening the two sides of a comparison. Each is RESULT[,RESULT...][@A-B]. */
#pragma once

#include "client/cli/reading.h"
#include "client/query/runs.h"

/* All zeroes is an empty one. It points into itself, so it cannot be moved. */
struct sides {
    bool only_stacks;               /* may be set before opening, as in struct reading */
    struct reading readings[SIDES]; /* only the first, if both sides are of the same results */
    struct filter filters[SIDES];   /* they borrow from the readings' */
    struct query queries[SIDES];
};

/* `base` may be NULL, and then there is only the new side. */
MUST_USE struct error *sides_open(struct sides *sides, const char *base, const char *new);
/* Narrows the queries to the streams of those runs, which must outlast their use. */
void sides_keep_runs(struct sides *sides, const struct runs *runs);
void sides_deinit(struct sides *sides);
