/* A table whose own columns are followed by one for each of the profile's events. */
#pragma once

#include "client/query/selection.h"
#include "client/view/table.h"

/* All zeroes is an empty one. Add the columns, begin it, and then add rows. */
struct wide_table {
    struct table table;
    VEC(struct column) columns;
    VEC(struct cell) cells; /* of the row that is being made */
    VEC(char *) texts;
    size_t first_event, crowded_out;
};

void wide_add_columns(struct wide_table *wide, const struct column *columns, size_t count);
/* Text leaves out the parts of events, the filter's metric, and all but `only` unless it is NULL.
 */
void wide_add_event_columns(struct wide_table *wide, const struct query *query, const char *only);
/* On a terminal, it leaves out the last events if there is no room for them, and says so. */
void wide_begin(struct wide_table *wide, FILE *out, enum format format);

void wide_add_cells(struct wide_table *wide, const struct cell *cells, size_t count);
void wide_add_events(struct wide_table *wide, const double *events, size_t count);
void wide_end_row(struct wide_table *wide);
void wide_end(struct wide_table *wide);

struct cell count_cell(double count);
