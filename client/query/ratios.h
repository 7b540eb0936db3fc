/* What is worked out from counts of events: cycles per instruction, top-down categories and so on.
 */
#pragma once

#include "common/base.h"

/* The counts for a function or a whole run. NAN is a count that is unknown. */
struct event_counts {
    const char *const *names;
    const double *values;
    size_t count;
};

struct ratio {
    const char *analysis, *key, *title, *unit;
    /* factor * above / below, unless there is a function for `above`. */
    const char *above, *below;
    double factor;
    double (*derive)(const struct event_counts *counts);
};

/* It ends with one that has no key. */
extern const struct ratio ratios[];

/* NAN if an event is missing, or there is nothing to divide by. */
double ratio_value(const struct ratio *ratio, const struct event_counts *counts);
