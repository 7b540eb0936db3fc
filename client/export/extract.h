/*
 * A new result with just what a query selects by time, host and process. It is written from the
 * loaded profile, so its figures are those of a report with the same filters, and it holds only
 * what this code puts in it. Its times count from the start of the window.
 */
#pragma once

#include "client/query/selection.h"

/*
 * Gives an empty result its streams and its index, and loads it into `part`, which needs
 * profile_deinit() anyway. It fails if the query selects nothing. `with_code` keeps the
 * instructions that a JIT gave.
 */
MUST_USE struct error *extract_write(const struct query *query, bool with_code,
                                     struct result *result, struct profile *part);

static inline bool extract_is_filtered(const struct filter *filter)
{
    return filter->begin_us || filter->end_us || filter->pids.count || filter->streams.count;
}
