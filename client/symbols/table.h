/*
 * What is known of some code, in flat arrays that are cached as they are. A binary has one outline
 * table, with its functions and its units, and a table of lines and inlined calls for each unit.
 * Look-ups check every index, so a table may have come from anywhere.
 */
#pragma once

#include "common/vec.h"

#define NO_INDEX UINT32_MAX
#define MD5_SIZE 16

/* Addresses from `start` up to `end`. Spans may nest. */
struct span {
    uint64_t start, end;
    uint32_t value;
    uint32_t enclosing; /* set by spans_seal() */
};

typedef VEC(struct span) span_list;

void spans_add(span_list *spans, uint64_t start, uint64_t end, uint32_t value);
/* Sorts them, ready for look-ups. Of two with the same addresses, the greater value is inside. */
void spans_seal(span_list *spans);
/* The innermost span that holds the address, or NULL. */
const struct span *spans_find(const span_list *spans, uint64_t address);
/* The first start above the address, or UINT64_MAX. */
uint64_t spans_next_start(const span_list *spans, uint64_t address);

/* A function's code, inlined into `caller` at that file and line, or standing alone. */
struct call {
    uint32_t name, file, line;
    uint32_t caller; /* an earlier call, or NO_INDEX */
};

/* Holds until the next row's address. */
struct row {
    uint64_t address;
    uint32_t file, line;
};

/* Names and files are offsets into `strings`, and 0 is the empty string. */
struct table {
    span_list code;  /* outline: values are names, or 0 for bounds alone; unit: values are calls */
    span_list units; /* outline: values are unit numbers */
    VEC(struct call) calls;
    VEC(struct row) rows;
    VEC(char) strings;
};

/* Leaves an empty table. */
void table_deinit(struct table *table);
uint32_t table_add_string(struct table *table, const char *text, size_t length);
const char *table_string(const struct table *table, uint32_t offset);
/* Adds a row unless it changes nothing. It replaces a last row that has the same address. */
void table_add_row(struct table *table, struct row row);
/* All zeroes if the address has no line. */
struct row table_row_at(const struct table *table, uint64_t address);

/* Where in one function some code came from. The strings are a table's, and may be empty. */
struct place {
    const char *symbol, *file;
    uint32_t line;
};

/* The inlined functions at an address, innermost first, and then the real one. Returns how many. */
size_t table_places_at(const struct table *unit, uint64_t address, struct place *places,
                       size_t most);

/* As table_add_string(), for a source file whose MD5 the compiler noted. `md5` may be NULL. */
uint32_t table_add_file(struct table *table, const char *path, const uint8_t *md5);
/* That checksum, in hexadecimal, for the `file` of a place; or "". */
const char *table_file_md5(const struct table *table, const char *file);
