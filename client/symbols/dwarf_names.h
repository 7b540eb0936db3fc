/*
 * Follows references between DWARF entries, across units and into dwz's shared file, to the entry
 * that names a function.
 */
#pragma once

#include "client/symbols/table.h"
#include "common/dwarf_unit.h"
#include "common/map.h"

#include <glib.h>

/* A unit that has been opened, and the scopes in it once a name has needed them. */
struct open_unit {
    struct dw_unit unit;
    span_list scopes; /* in bytes from the unit's start; values are tags */
    bool has_scopes;
};

void open_unit_deinit(struct open_unit *open);

/* One file's DWARF. */
struct unit_directory {
    struct dw_file file;
    span_list units; /* in .debug_info, in order */
    struct map open; /* a unit's offset -> struct open_unit */
};

struct dwarf_files {
    struct unit_directory own, shared;
};

/* Lists the units of `file`, which the caller has set. */
void unit_directory_scan(struct unit_directory *directory);
/* Closes the units that references have opened; no entry_place in them may be in use. */
void unit_directory_close_units(struct unit_directory *directory);
void unit_directory_deinit(struct unit_directory *directory);

/* `at` identifies the entry among all the files. */
struct entry_place {
    struct open_unit *home;
    const uint8_t *at;
};

/* The entry whose name this function has: itself, its abstract instance or its declaration. */
struct entry_place dwarf_find_declaration(struct dwarf_files *files, struct entry_place place);
/* What a reference in `from` points to; `at` is NULL if that is out of reach. */
struct entry_place dwarf_follow(struct dwarf_files *files, struct open_unit *from,
                                struct dw_value reference);
/* A declaration's mangled name, or "". */
const char *dwarf_mangled_name(struct entry_place declaration);
/* Sets an empty `name` to its plain name, after those of the scopes that it is in. */
void dwarf_qualified_name(struct dwarf_files *files, struct entry_place declaration, GString *name);
