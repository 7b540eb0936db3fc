/* What the commands that read a result share: opening it, or several as one, with their names, and
 * the filters. */
#pragma once

#include "client/cli/command.h"
#include "client/query/selection.h"

extern const GOptionEntry filter_options[];
/* Those of them that a pack can be cut by. */
extern const GOptionEntry extract_options[];

/* All zeroes is an empty one. It points into itself, so it cannot be moved. */
struct reading {
    struct result result; /* the first; module_result() tells which one has a module's files */
    VEC(struct result) others;
    struct profile profile;
    struct names *names;
    struct filter filter; /* a time that is set before opening takes the place of --time */
    bool only_stacks;     /* may be set before opening, to let the profile be condensed */
    struct query query;
};

/* Opens a result and loads its profile, with a notice if it is damaged. */
MUST_USE struct error *reading_open(struct reading *reading, const char *path);
/* Does that too, and makes `query` ready, with the filters that the user gave. */
MUST_USE struct error *reading_open_query(struct reading *reading, const char *path);
/* Likewise for one result or more, which are merged. `paths` ends with NULL. */
MUST_USE struct error *reading_open_merged(struct reading *reading, char *const *paths);
/* Two of those at once, side by side. */
MUST_USE struct error *reading_open_both(struct reading readings[static 2],
                                         char *const *first_paths, char *const *second_paths);
/* For a result that has just been recorded, and stays the caller's: makes `query` ready. */
MUST_USE struct error *reading_finalize(struct reading *reading, struct result *result);
void reading_deinit(struct reading *reading);

/* Sets the filter's time from A-B. */
MUST_USE struct error *parse_time_range(const char *option, const char *text,
                                        struct filter *filter);

/* Options that show progress and notices, and stop at Ctrl-C where that is caught. */
struct finalize_options console_finalize_options(void);
