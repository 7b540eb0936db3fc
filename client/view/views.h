/* What `report` prints. */
#pragma once

#include "client/query/selection.h"
#include "client/view/table.h"

struct view_options {
    FILE *out;
    enum format format;
    size_t limit; /* rows; 0 for the view's own choice, which in CSV and JSON is all of them */
};

typedef struct error *view_fn(const struct query *query, const struct view_options *options);

MUST_USE view_fn view_summary, view_hotspots, view_top_down, view_modules;
/* In text the summary and the hottest functions; otherwise just the hotspots. */
MUST_USE view_fn view_overview;

/* All the functions of the modules with that name or path, sampled or not. */
MUST_USE struct error *view_functions(const struct result *result, const struct profile *profile,
                                      const char *module, const struct view_options *options);
