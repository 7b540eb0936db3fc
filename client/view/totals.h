/* What `stat` prints: a row for each event, and for each ratio that follows from them. */
#pragma once

#include "client/view/views.h"

void view_totals(const Pb__Totals *totals, double elapsed_s, const struct view_options *options);
