/* A diff's parts: the things that it compares, added up over each side's runs. */
#pragma once

#include "client/query/diff.h"
#include "client/query/significance.h"

struct item_side {
    struct moments self, total;
    double self_wait_s, wait_s, count; /* sums */
    uint32_t line;
    uint32_t runs; /* those that have it; only for a counter */
};

struct item {
    const char *name, *module, *file;
    enum frame_kind kind;
    uint32_t id; /* a line's function, or a counter */
    uint32_t row;
    struct item_side sides[SIDES];
};

/* One side's whole selection. */
struct whole {
    const char *metric;
    bool in_seconds;
    struct item_side all;
    double period;               /* what one sample adds to a run's weight */
    double unsampled, truncated; /* sums */
    uint64_t samples;
    bool has_waits;
    bool is_exact; /* its total is accounted for, and sampling only divides it */
};

struct items {
    VEC(struct item) list;
    struct whole wholes[SIDES];
};

void items_deinit(struct items *items);

/* Fails if a side has none that the filters select. */
MUST_USE struct error *items_of_tasks(struct items *items, const struct runs *runs);
void items_of_counters(struct items *items, const struct runs *runs);
/* Joins the lines that are the same but for their place in a function that was `rebuilt`. */
void items_follow_moved_lines(struct items *lines, const bool *rebuilt);
