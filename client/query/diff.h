/*
 * What changed between two sets of runs, and how much of that is more than noise. Every weight is
 * a mean over a side's runs, in the filter's metric, by runs_basis(). Strings are as the results
 * have them, and last as long as the diff and its queries do.
 */
#pragma once

#include "client/query/call_tree.h"
#include "client/query/runs.h"

/* The chance that any interval of a diff misses the true change. */
#define DIFF_RISK 0.01

enum verdict {
    VERDICT_UNCHANGED, /* it cannot have grown by more than the threshold */
    VERDICT_INCONCLUSIVE,
    VERDICT_IMPROVED,
    VERDICT_REGRESSED,
};

/* By enum verdict. */
extern const char *const verdict_names[];

enum diff_subject {
    DIFF_FUNCTIONS,
    DIFF_LINES,
    DIFF_TASKS,    /* `self` is their time on a CPU, `total` their length, and `wait_s` the rest */
    DIFF_COUNTERS, /* `self` and `total` are both a counter's mean, as counter_label() takes it */
};

struct diff_options {
    enum diff_subject subject;
    double threshold; /* the change that matters, as a share of the base's total */
};

struct change {
    double of[SIDES]; /* NAN if that side did not record it */
    double margin;    /* of the difference, corrected for the number of rows; NAN if unknown */
    bool significant; /* the difference is larger than that */
    enum verdict verdict;
};

static inline double change_size(const struct change *change)
{
    return change->of[SIDE_NEW] - change->of[SIDE_BASE];
}

enum presence {
    PRESENCE_BOTH,
    PRESENCE_ADDED,
    PRESENCE_REMOVED,
    PRESENCE_RARE, /* on one side only, and so seldom that the other may have missed it */
};

struct diff_row {
    const char *name;   /* of a function or a task */
    const char *module; /* "" if it has none */
    enum frame_kind kind;
    const char *file;     /* of a line */
    uint32_t line[SIDES]; /* 0 if it is unknown, or not on that side */
    uint32_t counter;
    enum presence presence;
    struct change self, total;
    double self_wait_s[SIDES], wait_s[SIDES]; /* NAN if that side did not record waits */
    double count[SIDES];                      /* of a task */
    enum verdict verdict;
};

struct diff {
    struct diff_options options;
    struct runs runs;
    const char *metric;
    bool in_seconds;
    uint64_t samples[SIDES];
    struct change total; /* all that the filters select; for tasks, their lengths */
    double wait_s[SIDES];
    VEC(struct diff_row) rows; /* significant changes of self weight first, and then by size */
    /* Lines take the verdict of their functions, and counters have none. */
    enum verdict verdict;
    /* What the verdict rests on: a name, or NULL for the total, and its change. */
    const char *culprit;
    struct change evidence;
    VEC(char *) warnings; /* sentences, without their full stops */
    struct diff_frames *frames;
};

/* Borrows the queries. Fails if a side is empty or lacks the metric; needs diff_deinit() anyway. */
MUST_USE struct error *diff_init(struct diff *diff, const struct query *base,
                                 const struct query *new, struct diff_options options);
void diff_deinit(struct diff *diff);

struct diff_call {
    uint32_t parent; /* always a lower id; CALL_ROOT is its own, and has no row */
    uint32_t row;    /* an index into the diff's rows */
    double self[SIDES], total[SIDES];
};

/* Both sides' call trees as one, for a differential flame graph. */
struct diff_tree {
    VEC(struct diff_call) calls;
};

/* For a diff of DIFF_FUNCTIONS. */
void diff_tree_init(struct diff_tree *tree, const struct diff *diff);
void diff_tree_deinit(struct diff_tree *tree);
