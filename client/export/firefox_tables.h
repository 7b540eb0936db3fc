/* The tables that the threads of a Firefox Profiler profile share: stacks, frames and names. */
#pragma once

#include "client/export/json_stream.h"
#include "client/query/selection.h"

enum firefox_category {
    CATEGORY_OTHER,
    CATEGORY_NATIVE,
    CATEGORY_RUNTIME,
    CATEGORY_KERNEL,
    CATEGORY_TASK,
    CATEGORY_COUNT
};

struct firefox_tables;

struct firefox_tables *firefox_tables_create(const struct query *query,
                                             const struct selection *selection);
void firefox_tables_destroy(struct firefox_tables **tables);

/* The stack of one of the selection's nodes. */
uint32_t firefox_stack(const struct firefox_tables *tables, uint32_t node);
/* Borrows the text. */
uint32_t firefox_string(struct firefox_tables *tables, const char *text);
/* Writes the members `libs` and `shared`, after the last firefox_string(). */
void firefox_tables_write(const struct firefox_tables *tables, struct json_stream *json);
