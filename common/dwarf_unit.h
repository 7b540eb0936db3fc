/*
 * Reads the units and entries of DWARF 2 to 5 from sections that the caller supplies. libdw cannot
 * be given its files: it opens split and shared ones itself, by paths that the binary chooses, and
 * reads neither packages nor zstd. Only the attributes that locate and name code are kept.
 */
#pragma once

#include "common/elf_file.h"
#include "common/vec.h"

#include <dwarf.h>

enum dw_section {
    SECTION_INFO,
    SECTION_ABBREV,
    SECTION_STR,
    SECTION_LINE_STR,
    SECTION_STR_OFFSETS,
    SECTION_CU_INDEX,
    SECTION_ADDR,
    SECTION_RANGES,
    SECTION_RNGLISTS,
    SECTION_LINE,
    SECTION_COUNT,
};

struct dw_section_name {
    char text[32];
};

/* `split`: as it is called in a .dwo or .dwp file. */
struct dw_section_name dw_section_name(enum dw_section section, bool split);

struct dw_file {
    struct cursor sections[SECTION_COUNT];
    struct cursor shared_strings; /* .debug_str of the file that dwz made */
};

enum dw_slot {
    AT_NAME,
    AT_LINKAGE_NAME,
    AT_ORIGIN, /* abstract_origin or specification */
    AT_LOW_PC,
    AT_HIGH_PC,
    AT_RANGES,
    AT_CALL_FILE,
    AT_CALL_LINE,
    AT_LANGUAGE,
    AT_STMT_LIST,
    AT_COMP_DIR,
    AT_DWO_NAME,
    AT_DWO_ID,
    AT_STR_OFFSETS_BASE,
    AT_ADDR_BASE,
    AT_RNGLISTS_BASE,
    AT_GNU_RANGES_BASE,
    AT_OTHER,
};

/* An absent attribute has form 0 and number 0. For DW_FORM_string the number is a pointer. */
struct dw_value {
    uint64_t form, number;
};

struct dw_entry {
    struct dw_value at[AT_OTHER + 1];
};

struct dw_field {
    uint16_t form, slot;
    int64_t constant;
};

/* An abbreviation: the shape that entries share. */
struct dw_shape {
    uint16_t tag, field_count;
    bool has_children;
    bool has_code; /* it has an attribute for addresses */
    int16_t size;  /* of its fields; -1 if that varies */
    uint32_t first_field;
};

struct dw_unit {
    const struct dw_file *file;
    uint64_t offset, end;  /* in .debug_info */
    struct cursor entries; /* from the root */
    uint8_t version, type, address_size, offset_size;
    uint64_t shapes_offset, split_id;
    /* dw_unit_init() sets the rest. */
    VEC(struct dw_shape) shapes;
    VEC(struct dw_field) fields;
    struct dw_entry root;
};

/* Reads only the header of the unit at `offset`. It needs no release. */
bool dw_unit_peek(const struct dw_file *file, uint64_t offset, struct dw_unit *unit);
/* Reads its abbreviations and its root too. Release the unit whatever this returns. */
bool dw_unit_init(const struct dw_file *file, uint64_t offset, struct dw_unit *unit);
void dw_unit_deinit(struct dw_unit *unit);
/* The same for the unit with that id in a .dwo or .dwp file. It narrows `file` to that unit. */
bool dw_split_unit_init(struct dw_file *file, uint64_t id, struct dw_unit *unit);
/* Cuts each section of a .dwp file to that unit's part. False if its index lacks the unit. */
bool dw_narrow_package(struct dw_file *file, uint64_t id);

/* Steps over a length field and what it covers, which it returns. */
struct cursor dw_take_block(struct cursor *bytes, uint8_t *offset_size);
struct dw_value dw_read_value(const struct dw_unit *unit, struct cursor *bytes, uint64_t form);
/* "" if it is absent or out of reach. */
const char *dw_string(const struct dw_unit *unit, struct dw_value value);

/* Starts an entry. NULL at the end of a list of children; on damage it ends `bytes` too. */
const struct dw_shape *dw_next_shape(const struct dw_unit *unit, struct cursor *bytes);
/* One of these two finishes it. */
void dw_read_entry(const struct dw_unit *unit, struct cursor *bytes, const struct dw_shape *shape,
                   struct dw_entry *entry);
void dw_skip_entry(const struct dw_unit *unit, struct cursor *bytes, const struct dw_shape *shape);
