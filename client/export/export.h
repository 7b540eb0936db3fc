/* What every export is given. Names stay text in each format, and no command argument is in any. */
#pragma once

#include "client/query/selection.h"
#include "client/query/source_text.h"

#include <stdio.h>

/* Borrows its parts. */
struct export_job {
    const struct query *query;
    const struct selection *selection;    /* the query's */
    const char *service;                  /* pprof's label; NULL for each process's name */
    const struct source_options *sources; /* for HTML; NULL for no source and no assembly */
    FILE *out;                            /* the caller checks it for errors */
};

typedef struct error *export_fn(const struct export_job *job);

/*
 * "process;outermost;...;leaf MICROSECONDS", as flame graph tools read them. No stack is on two
 * lines, and the numbers add up to the total. An event's are counts.
 */
MUST_USE export_fn export_folded;
/* docs/exports.md describes these. */
MUST_USE export_fn export_pprof, export_firefox, export_trace, export_svg, export_csv, export_json;

typedef struct error *interval_fn(void *context, uint64_t begin_unix_s, GBytes *file);
/* A pprof file for each interval of the targets' clocks that has samples. It leaves `out` alone. */
MUST_USE struct error *export_pprof_intervals(const struct export_job *job, uint64_t interval_s,
                                              interval_fn *each, void *context);
