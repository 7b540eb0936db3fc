#include "common/dwarf_unit.h"

#include <stdio.h>

#define MAX_SHAPES 65536
#define MAX_FIELDS 255

struct dw_section_name dw_section_name(enum dw_section section, bool split)
{
    static const char names[][12] = {"info",     "abbrev", "str",    "line_str", "str_offsets",
                                     "cu_index", "addr",   "ranges", "rnglists", "line"};
    struct dw_section_name name;
    (void)snprintf(name.text, sizeof(name.text), ".debug_%.11s%s", names[section],
                   split && section != SECTION_CU_INDEX ? ".dwo" : "");
    return name;
}

static uint16_t slot_of(uint64_t attribute)
{
    static const uint16_t slots[][2] = {
        {DW_AT_name, AT_NAME},
        {DW_AT_linkage_name, AT_LINKAGE_NAME},
        {DW_AT_MIPS_linkage_name, AT_LINKAGE_NAME},
        {DW_AT_abstract_origin, AT_ORIGIN},
        {DW_AT_specification, AT_ORIGIN},
        {DW_AT_low_pc, AT_LOW_PC},
        {DW_AT_high_pc, AT_HIGH_PC},
        {DW_AT_ranges, AT_RANGES},
        {DW_AT_call_file, AT_CALL_FILE},
        {DW_AT_call_line, AT_CALL_LINE},
        {DW_AT_language, AT_LANGUAGE},
        {DW_AT_stmt_list, AT_STMT_LIST},
        {DW_AT_comp_dir, AT_COMP_DIR},
        {DW_AT_dwo_name, AT_DWO_NAME},
        {DW_AT_GNU_dwo_name, AT_DWO_NAME},
        {DW_AT_GNU_dwo_id, AT_DWO_ID},
        {DW_AT_str_offsets_base, AT_STR_OFFSETS_BASE},
        {DW_AT_addr_base, AT_ADDR_BASE},
        {DW_AT_GNU_addr_base, AT_ADDR_BASE},
        {DW_AT_rnglists_base, AT_RNGLISTS_BASE},
        {DW_AT_GNU_ranges_base, AT_GNU_RANGES_BASE},
    };
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        if (slots[i][0] == attribute)
            return slots[i][1];
    }
    return AT_OTHER;
}

/* -1 if it varies. */
static inline int form_size(const struct dw_unit *unit, uint64_t form)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
        return 2;
    case DW_FORM_strx1 ... DW_FORM_strx4:
        return (int)(form - DW_FORM_strx1 + 1);
    case DW_FORM_addrx1 ... DW_FORM_addrx4:
        return (int)(form - DW_FORM_addrx1 + 1);
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return unit->address_size;
    case DW_FORM_ref_addr:
        return unit->version == 2 ? unit->address_size : unit->offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_sec_offset:
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return unit->offset_size;
    default:
        return -1;
    }
}

static inline uint64_t read_fixed(struct cursor *bytes, int size)
{
    if (size == 4)
        return cursor_u32(bytes);
    const uint8_t *digits = cursor_take(bytes, (uint64_t)size);
    uint64_t number = 0;
    while (digits && size--)
        number = number << 8 | digits[size];
    return number;
}

static uint64_t read_varying(struct cursor *bytes, uint64_t form)
{
    switch (form) {
    case DW_FORM_string:
        return (uintptr_t)cursor_string(bytes);
    case DW_FORM_sdata:
        return (uint64_t)cursor_sleb(bytes);
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        return cursor_uleb(bytes);
    case DW_FORM_block:
    case DW_FORM_exprloc:
        cursor_take(bytes, cursor_uleb(bytes));
        return 0;
    case DW_FORM_block1:
        cursor_take(bytes, cursor_u8(bytes));
        return 0;
    case DW_FORM_block2:
        cursor_take(bytes, cursor_u16(bytes));
        return 0;
    case DW_FORM_block4:
        cursor_take(bytes, cursor_u32(bytes));
        return 0;
    default: /* Nothing after a value of unknown size can be read. */
        cursor_take(bytes, UINT64_MAX);
        return 0;
    }
}

struct dw_value dw_read_value(const struct dw_unit *unit, struct cursor *bytes, uint64_t form)
{
    if (form == DW_FORM_indirect)
        form = cursor_uleb(bytes);
    int size = form_size(unit, form);
    return (struct dw_value){form, size < 0 ? read_varying(bytes, form) : read_fixed(bytes, size)};
}

const struct dw_shape *dw_next_shape(const struct dw_unit *unit, struct cursor *bytes)
{
    uint64_t code = cursor_uleb(bytes);
    if (code < unit->shapes.count && unit->shapes.items[code].tag)
        return &unit->shapes.items[code];
    if (code)
        cursor_take(bytes, UINT64_MAX);
    return NULL;
}

void dw_read_entry(const struct dw_unit *unit, struct cursor *bytes, const struct dw_shape *shape,
                   struct dw_entry *entry)
{
    *entry = (struct dw_entry){0};
    for (size_t i = 0; i < shape->field_count; i++) {
        const struct dw_field *field = &unit->fields.items[shape->first_field + i];
        entry->at[field->slot] = dw_read_value(unit, bytes, field->form);
        entry->at[field->slot].number += (uint64_t)field->constant;
    }
}

void dw_skip_entry(const struct dw_unit *unit, struct cursor *bytes, const struct dw_shape *shape)
{
    if (shape->size >= 0) {
        cursor_take(bytes, (uint64_t)shape->size);
        return;
    }
    for (size_t i = 0; i < shape->field_count; i++)
        dw_read_value(unit, bytes, unit->fields.items[shape->first_field + i].form);
}

const char *dw_string(const struct dw_unit *unit, struct dw_value value)
{
    const struct cursor *sections = unit->file->sections;
    switch (value.form) {
    case DW_FORM_string:
        return (const char *)(uintptr_t)value.number;
    case DW_FORM_strp:
        return cursor_string_at(sections[SECTION_STR], value.number);
    case DW_FORM_line_strp:
        return cursor_string_at(sections[SECTION_LINE_STR], value.number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return cursor_string_at(unit->file->shared_strings, value.number);
    case DW_FORM_strx:
    case DW_FORM_strx1 ... DW_FORM_strx4:
    case DW_FORM_GNU_str_index: {
        struct cursor slot =
            cursor_from(sections[SECTION_STR_OFFSETS], unit->root.at[AT_STR_OFFSETS_BASE].number +
                                                           value.number * unit->offset_size);
        uint64_t offset = cursor_word(&slot, unit->offset_size);
        return slot.failed ? "" : cursor_string_at(sections[SECTION_STR], offset);
    }
    default:
        return "";
    }
}

struct cursor dw_take_block(struct cursor *bytes, uint8_t *offset_size)
{
    uint64_t size = cursor_u32(bytes);
    *offset_size = size == UINT32_MAX ? 8 : 4;
    return cursor_split(bytes, size == UINT32_MAX ? cursor_u64(bytes) : size);
}

bool dw_unit_peek(const struct dw_file *file, uint64_t offset, struct dw_unit *unit)
{
    *unit = (struct dw_unit){.file = file, .offset = offset, .type = DW_UT_compile};
    struct cursor rest = cursor_from(file->sections[SECTION_INFO], offset);
    struct cursor *bytes = &unit->entries;
    *bytes = dw_take_block(&rest, &unit->offset_size);
    uint16_t version = cursor_u16(bytes);
    if (version < 2 || version > 5)
        return false;
    unit->version = (uint8_t)version;
    unit->end = (uint64_t)(rest.at - file->sections[SECTION_INFO].at);
    if (version == 5) {
        unit->type = cursor_u8(bytes);
        unit->address_size = cursor_u8(bytes);
    }
    unit->shapes_offset = cursor_word(bytes, unit->offset_size);
    if (version < 5)
        unit->address_size = cursor_u8(bytes);
    if (unit->type == DW_UT_skeleton || unit->type == DW_UT_split_compile)
        unit->split_id = cursor_u64(bytes);
    else if (unit->type == DW_UT_type || unit->type == DW_UT_split_type)
        cursor_take(bytes, 8 + (uint64_t)unit->offset_size);
    return !bytes->failed && (unit->address_size == 4 || unit->address_size == 8);
}

static bool read_shape(struct dw_unit *unit, struct cursor *bytes, struct dw_shape *shape)
{
    *shape = (struct dw_shape){.tag = (uint16_t)cursor_uleb(bytes),
                               .first_field = (uint32_t)unit->fields.count};
    shape->has_children = cursor_u8(bytes);
    for (; shape->field_count < MAX_FIELDS; shape->field_count++) {
        uint64_t attribute = cursor_uleb(bytes), form = cursor_uleb(bytes);
        if (!attribute && !form)
            return true;
        int64_t constant =
            form == DW_FORM_implicit_const ? cursor_sleb(bytes) : form == DW_FORM_flag_present;
        VEC_PUSH(&unit->fields, {(uint16_t)form, slot_of(attribute), constant});
        shape->has_code |= attribute == DW_AT_high_pc || attribute == DW_AT_ranges;
        int size = form_size(unit, form);
        shape->size = (int16_t)(size < 0 || shape->size < 0 ? -1 : shape->size + size);
    }
    return false;
}

static void read_shapes(struct dw_unit *unit)
{
    struct cursor bytes = cursor_from(unit->file->sections[SECTION_ABBREV], unit->shapes_offset);
    for (size_t count = 0; count < MAX_SHAPES; count++) {
        uint64_t code = cursor_uleb(&bytes);
        struct dw_shape shape;
        if (!code || code >= MAX_SHAPES || !read_shape(unit, &bytes, &shape))
            return;
        while (unit->shapes.count <= code)
            VEC_PUSH(&unit->shapes, {0});
        unit->shapes.items[code] = shape;
    }
}

bool dw_unit_init(const struct dw_file *file, uint64_t offset, struct dw_unit *unit)
{
    if (!dw_unit_peek(file, offset, unit))
        return false;
    read_shapes(unit);
    struct cursor bytes = unit->entries;
    const struct dw_shape *shape = dw_next_shape(unit, &bytes);
    if (shape)
        dw_read_entry(unit, &bytes, shape, &unit->root);
    if (unit->root.at[AT_DWO_ID].form)
        unit->split_id = unit->root.at[AT_DWO_ID].number;
    return shape && !bytes.failed;
}

void dw_unit_deinit(struct dw_unit *unit)
{
    VEC_DEINIT(&unit->shapes);
    VEC_DEINIT(&unit->fields);
}

static enum dw_section section_of_column(uint32_t column, uint16_t index_version)
{
    switch (column) {
    case DW_SECT_INFO:
        return SECTION_INFO;
    case DW_SECT_ABBREV:
        return SECTION_ABBREV;
    case DW_SECT_STR_OFFSETS:
        return SECTION_STR_OFFSETS;
    default:
        return column == DW_SECT_RNGLISTS && index_version == 5 ? SECTION_RNGLISTS : SECTION_COUNT;
    }
}

bool dw_narrow_package(struct dw_file *file, uint64_t id)
{
    struct cursor index = file->sections[SECTION_CU_INDEX];
    uint16_t version = (uint16_t)cursor_u32(&index);
    uint64_t columns = cursor_u32(&index), units = cursor_u32(&index), slots = cursor_u32(&index);
    struct cursor ids = cursor_split(&index, slots * 8), rows = cursor_split(&index, slots * 4);
    uint64_t row = 0;
    while (!row && cursor_left(&ids)) {
        uint32_t its_row = cursor_u32(&rows);
        row = cursor_u64(&ids) == id ? its_row : 0;
    }
    struct cursor offsets = cursor_from(index, row * columns * 4);
    struct cursor sizes = cursor_from(offsets, units * columns * 4);
    for (uint64_t i = 0; row && i < columns && !sizes.failed; i++) {
        enum dw_section section = section_of_column(cursor_u32(&index), version);
        uint32_t offset = cursor_u32(&offsets), size = cursor_u32(&sizes);
        if (section == SECTION_COUNT)
            continue;
        struct cursor part = cursor_from(file->sections[section], offset);
        file->sections[section] = cursor_split(&part, size);
    }
    return row && !sizes.failed;
}

bool dw_split_unit_init(struct dw_file *file, uint64_t id, struct dw_unit *unit)
{
    *unit = (struct dw_unit){0};
    if (cursor_left(&file->sections[SECTION_CU_INDEX]) && !dw_narrow_package(file, id))
        return false;
    for (uint64_t offset = 0; dw_unit_init(file, offset, unit); offset = unit->end) {
        if (unit->split_id == id) {
            /* Its tables start just after their headers, and no attribute says so. */
            uint64_t header_size = unit->version == 5 ? 2 * (uint64_t)unit->offset_size : 0;
            unit->root.at[AT_STR_OFFSETS_BASE].number = header_size;
            unit->root.at[AT_RNGLISTS_BASE].number = header_size + 4;
            return true;
        }
        dw_unit_deinit(unit);
    }
    return false;
}
