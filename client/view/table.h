/*
 * The one table writer. CSV and JSON have the same columns and are written as rows arrive; text is
 * held until the end, to be fitted to the terminal. Every string is made safe here.
 */
#pragma once

#include "common/vec.h"

#include <glib.h>
#include <stdio.h>

enum format {
    FORMAT_TEXT,
    FORMAT_CSV,
    FORMAT_JSON
};

/* By enum format, and ending with NULL. */
extern const char *const format_names[];

enum column_type {
    COLUMN_TEXT,
    COLUMN_FUNCTION, /* last in text, where it is indented and shortened; one to a table at most */
    COLUMN_NOTE,     /* in text, a line under its row */
    COLUMN_LITERAL,  /* text that is Sonde's own spelling of a value, and needs no quoting */
    COLUMN_DECIMAL,
    COLUMN_CHANGE,   /* a decimal that may be negative; in text, with its sign */
    COLUMN_DURATION, /* seconds; in text, with a unit that suits it */
    COLUMN_PERCENT,
    COLUMN_MEASURE, /* a decimal that is known only roughly, or is NAN: not known */
    COLUMN_COUNT,
    COLUMN_ADDRESS,
    COLUMN_FLAG,
};

struct column {
    const char *key;   /* in CSV and JSON; NULL leaves it out of them */
    const char *title; /* likewise for text */
    enum column_type type;
};

#define COUNT_UNKNOWN UINT64_MAX

struct cell {
    union {
        const char *text;
        double decimal; /* or percent; NAN if it is unknown */
        uint64_t count; /* or address, or flag */
    };
    uint32_t indent; /* of a function */
    bool inlined;
};

struct table {
    FILE *out;
    enum format format;
    const struct column *columns;
    size_t column_count, row_count;
    bool markdown; /* may be set, for text */
    GString *line;
    VEC(struct cell) held; /* their strings belong to the table */
};

/* Borrows `columns` until table_end(). */
struct table table_begin(FILE *out, enum format format, const struct column *columns, size_t count);
/* The same with `members` before the rows in JSON, each followed by a comma. */
struct table table_begin_after(const char *members, FILE *out, enum format format,
                               const struct column *columns, size_t count);
/* A cell for each column. */
void table_add(struct table *table, const struct cell *cells);
void table_end(struct table *table);

/* `number` divided by 10 to the power of `places`, much more quickly than by printf. */
void append_digits(GString *line, uint64_t number, size_t places);
