/* A query: a profile with its names, and the filter that says which part of it is asked about. */
#pragma once

#include "client/symbols/names.h"
#include "common/map.h"

#include <glib.h>

/* A sample must pass every part that is set, and one item of each list. All zeroes passes all. */
struct filter {
    uint64_t begin_us, end_us;      /* `end_us` is excluded; 0 is no end */
    struct map streams, pids, cpus; /* sets */
    char **threads;                 /* ids or names; ends with NULL */
    char **modules;                 /* names or paths, of the innermost frame; ends with NULL */
    GRegex *focus;                  /* matches some function of the stack */
    const char *metric;             /* "cpu" or NULL, "wait", "wall" or an event */
    char **tasks;                   /* names; ends with NULL */
    double slowest;                 /* only this share of each task's instances, from 0 to 1 */
    bool own_code; /* once the rest has chosen a stack, cut it back to the program's own code */
};

/* A part of a filter that is not set takes everything. */
bool list_takes(char **list, const char *one, const char *other);
static inline bool set_takes(const struct map *set, uint64_t key)
{
    return !set->count || map_find(set, key);
}

bool focus_matches(const GRegex *focus, const char *function);
bool filter_takes_stream(const struct filter *filter, size_t stream);
bool filter_takes_thread(const struct filter *filter, const struct thread *thread);

/* Borrows its parts. */
struct query {
    const struct profile *profile;
    const struct names *names;
    const struct filter *filter;
};

/* Each of the streams that the filter takes. There is at least one. */
#define STREAMS_FOREACH(stream, query)                                                             \
    VEC_FOREACH(stream, &(query)->profile->streams)                                                \
        if (filter_takes_stream((query)->filter,                                                   \
                                (size_t)(stream - (query)->profile->streams.items)))

const struct stream *first_stream(const struct query *query);
bool has_several_hosts(const struct query *query);
/* Why a query has selected nothing, and what to do about it. For g_free(). */
char *filter_explain_emptiness(const struct query *query);

/* names_at() for what is shown: with `own_code`, less what was inlined from system headers. */
const struct name *query_names_at(const struct query *query, uint32_t location, size_t *count);
