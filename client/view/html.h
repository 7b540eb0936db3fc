/* The HTML report: one file that needs no server and no network. Its own sources are in web/. */
#pragma once

#include "client/query/selection.h"
#include "client/query/source_text.h"
#include "client/view/diff.h"

#include <stdio.h>

/* `sources` is NULL to leave out source and assembly. The caller checks `out` for errors. */
MUST_USE struct error *view_html(const struct query *query, const struct source_options *sources,
                                 FILE *out);
/* For a diff of DIFF_FUNCTIONS. */
void view_html_diff(const struct diff *diff, const struct diff_view *view);
