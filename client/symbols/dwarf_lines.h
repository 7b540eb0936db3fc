/* A unit's line table: its files, and the rows that its program gives. */
#pragma once

#include "client/symbols/table.h"
#include "common/dwarf_unit.h"

struct line_file {
    const char *name;
    uint64_t directory;
    const uint8_t *md5; /* or NULL */
    uint32_t path;      /* in the table's strings; 0 until it is needed */
};

struct line_files {
    const char *unit_directory;
    VEC(const char *) directories;
    VEC(struct line_file) files;
};

/* Adds the rows for code at or above `code_start`: linkers move what they discard to about 0. */
void dwarf_lines_read(const struct dw_unit *unit, uint64_t code_start, struct table *table,
                      struct line_files *files);
/* The whole path of the file with that index, as an offset into the table's strings. */
uint32_t line_files_path(struct line_files *files, uint64_t index, struct table *table);
void line_files_deinit(struct line_files *files);
