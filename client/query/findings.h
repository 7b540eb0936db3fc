/* What about the machine mattered to the program, and where to look next. */
#pragma once

#include "client/query/summary.h"

/* Sentences, the most telling first. Often there are none. */
GPtrArray *findings_of(const struct summary *summary, const struct query *query);
