/*
 * The two sides of a comparison as runs, and what makes their weights comparable. The streams that
 * one result has from one host are runs; those from different hosts are parts of the same run.
 */
#pragma once

#include "client/query/selection.h"

enum side {
    SIDE_BASE,
    SIDE_NEW,
    SIDES
};

struct run {
    struct map streams; /* a set */
    double window_s;    /* less the pauses; the mean of its streams' */
    double scale;       /* turns its weights into those of one host, and perhaps one second */
};

struct side_runs {
    const struct query *query;
    VEC(struct run) list; /* at least one */
    size_t hosts;         /* the most that a run has */
    size_t left_out;      /* runs that were cut short, beside whole ones */
    bool cut_short;       /* it has no whole ones */
    double window_s;      /* the mean */
    struct map streams;   /* the set of all those in the list */
    double scale;         /* turns a sum over those into a mean */
};

struct runs {
    struct side_runs sides[SIDES];
    bool per_second;
};

/* It borrows the queries. Fails if a side's time range is empty. Needs runs_deinit() even then. */
MUST_USE struct error *runs_init(struct runs *runs, const struct query *base,
                                 const struct query *new);
void runs_deinit(struct runs *runs);

const struct stream *runs_first_stream(const struct side_runs *side);
/* Does a job for both sides, on two threads. It returns an error or NULL; the base's comes first.
 */
MUST_USE struct error *both_at_once(void *(*job)(void *context), void *base, void *new);

/* "the base" or "the new side". */
const char *side_name(enum side side);
/* What a weight is for, such as "per second" or "per run". */
const char *runs_basis(const struct runs *runs);
/* The query for only some streams. It points to `*filter`, which borrows all that it holds. */
struct query query_of_streams(const struct query *query, const struct map *streams,
                              struct filter *filter);
