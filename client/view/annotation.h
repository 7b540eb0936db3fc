/* What `annotate` prints. */
#pragma once

#include "client/query/alignment.h"
#include "client/query/annotated_set.h"
#include "client/view/table.h"

enum annotation_part {
    PART_BOTH, /* in CSV and JSON the instructions, or the lines if there are none */
    PART_SOURCE,
    PART_ASSEMBLY,
};

struct annotation_view {
    FILE *out;
    enum format format;
    enum annotation_part part;
    bool all; /* text leaves out nothing of a long function */
    const struct query *query;
    const char *basis; /* NULL unless two are compared; else what their weights are for */
    double base_scale, new_scale;
};

/* There is at least one. */
void view_annotations(const struct annotation_view *view, const struct annotated *functions,
                      size_t count);

/* For the formats themselves. One side of a row, or all NULL if the row is not on that side. */
struct annotation_row {
    const struct annotated_instruction *instruction; /* NULL in a row of source */
    const struct annotated_line *line;
    const struct passage *passage;
    const struct cost *cost;
};

struct annotation_row annotation_row(const struct annotation *annotation, bool of_code,
                                     uint32_t index);
void print_annotation_text(const struct annotation_view *view, const struct annotated *function);
