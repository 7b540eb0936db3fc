/* What `report` prints. */
#pragma once

#include "client/query/groups.h"
#include "client/view/table.h"

enum sort_order {
    SORT_DEFAULT,
    SORT_SELF,
    SORT_TOTAL,
    SORT_WAIT,
    SORT_NAME,
};

struct view_options {
    FILE *out;
    enum format format;
    size_t limit; /* rows; 0 for the view's own choice, which in CSV and JSON is all of them */
    enum sort_order sort;
    const char *function;              /* as the user typed it, for its callers or callees */
    struct group_keys group_by;        /* for view_groups() */
    void (*warn)(const char *message); /* may be NULL */
};

typedef struct error *view_fn(const struct query *query, const struct view_options *options);

MUST_USE view_fn view_summary, view_hotspots, view_top_down, view_modules;
MUST_USE view_fn view_bottom_up, view_callers, view_callees, view_groups;
MUST_USE view_fn view_system, view_timeline;
MUST_USE view_fn view_waits, view_locks, view_threads, view_concurrency;
MUST_USE view_fn view_uarch, view_memory;
MUST_USE view_fn view_tasks, view_marks;
/* For a filter with `slowest`: what those instances did that the others did not. */
MUST_USE view_fn view_slowest;
/* In text the summary, then the hottest functions or the analysis that was recorded; else hotspots.
 */
MUST_USE view_fn view_overview;

/* All the functions of the modules with that name or path, sampled or not. */
MUST_USE struct error *view_functions(const struct profile *profile, const char *module,
                                      const struct view_options *options);

/* For the views themselves. */
size_t view_row_limit(const struct view_options *options, size_t in_text);
const char *view_module_name(const struct query *query, const struct frame *frame);
void view_print_footnote(const struct view_options *options, size_t shown, size_t all);

/* How one of the machine's counters is shown. `key` is NULL for one that is not. */
struct counter_label {
    const char *key, *description, *unit;
    double factor; /* for its mean, which is that of one CPU if it is the time of them all */
};

struct counter_label counter_label(unsigned counter);
/* In its label's unit; NAN if it was not read. The counter has a label. */
struct statistic;
double counter_mean(unsigned counter, const struct statistic *statistic);
