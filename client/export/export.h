/* What every export is given. Names stay text in each format, and no command argument is in any. */
#pragma once

#include "client/query/selection.h"

#include <stdio.h>

/* Borrows its parts. */
struct export_job {
    const struct result *result;
    const struct query *query;
    const struct selection *selection; /* the query's */
    FILE *out;                         /* the caller checks it for errors */
};

typedef struct error *export_fn(const struct export_job *job);

/*
 * "process;outermost;...;leaf MICROSECONDS", as flame graph tools read them. No stack is on two
 * lines, and the numbers add up to the total. An event's are counts.
 */
MUST_USE export_fn export_folded;
