/* How far a share that was found by sampling can be from the true one. */
#pragma once

#include "client/query/selection.h"

/*
 * The larger half of the 95% interval around a share, both from 0 to 1. NAN if the selection has
 * no samples, or has waits, whose times are measured.
 */
double sampling_error(const struct selection *selection, double share);

/* If the samples are too few, a sentence that says what would be enough, for g_free(); else NULL.
 */
char *sampling_shortfall(const struct query *query, const struct selection *selection);
