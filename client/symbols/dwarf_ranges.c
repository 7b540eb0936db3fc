#include "client/symbols/dwarf_ranges.h"

/* Entries can share a list, so a small file could otherwise ask for any amount of memory. */
#define MAX_SPANS (1 << 24)

struct ranges {
    const struct dw_unit *unit;
    uint64_t code_start;
    uint32_t value;
    span_list *spans;
};

static void add(const struct ranges *ranges, uint64_t start, uint64_t end)
{
    if (start >= ranges->code_start)
        spans_add(ranges->spans, start, end, ranges->value);
}

static uint64_t indexed_address(const struct dw_unit *unit, uint64_t index)
{
    struct cursor slot =
        cursor_from(unit->file->sections[SECTION_ADDR],
                    unit->root.at[AT_ADDR_BASE].number + index * unit->address_size);
    return cursor_word(&slot, unit->address_size);
}

static bool is_indexed(struct dw_value value)
{
    return value.form == DW_FORM_addrx || value.form == DW_FORM_GNU_addr_index ||
           (value.form >= DW_FORM_addrx1 && value.form <= DW_FORM_addrx4);
}

static uint64_t address_of(const struct dw_unit *unit, struct dw_value value)
{
    return is_indexed(value) ? indexed_address(unit, value.number) : value.number;
}

static void read_old_list(const struct ranges *ranges, uint64_t offset, uint64_t base)
{
    size_t size = ranges->unit->address_size;
    struct cursor list = cursor_from(ranges->unit->file->sections[SECTION_RANGES], offset);
    for (;;) {
        uint64_t start = cursor_word(&list, size), end = cursor_word(&list, size);
        if (!start && !end)
            return;
        if (start == UINT64_MAX >> (64 - 8 * size))
            base = end;
        else
            add(ranges, base + start, base + end);
    }
}

static void read_list(const struct ranges *ranges, uint64_t offset, uint64_t base)
{
    const struct dw_unit *unit = ranges->unit;
    struct cursor list = cursor_from(unit->file->sections[SECTION_RNGLISTS], offset);
    for (uint64_t start;;) {
        switch (cursor_u8(&list)) {
        case DW_RLE_base_addressx:
            base = indexed_address(unit, cursor_uleb(&list));
            break;
        case DW_RLE_base_address:
            base = cursor_word(&list, unit->address_size);
            break;
        case DW_RLE_offset_pair:
            start = base + cursor_uleb(&list);
            add(ranges, start, base + cursor_uleb(&list));
            break;
        case DW_RLE_startx_endx:
            start = indexed_address(unit, cursor_uleb(&list));
            add(ranges, start, indexed_address(unit, cursor_uleb(&list)));
            break;
        case DW_RLE_startx_length:
            start = indexed_address(unit, cursor_uleb(&list));
            add(ranges, start, start + cursor_uleb(&list));
            break;
        case DW_RLE_start_end:
            start = cursor_word(&list, unit->address_size);
            add(ranges, start, cursor_word(&list, unit->address_size));
            break;
        case DW_RLE_start_length:
            start = cursor_word(&list, unit->address_size);
            add(ranges, start, start + cursor_uleb(&list));
            break;
        default:
            return;
        }
    }
}

void dwarf_ranges_read(const struct dw_unit *unit, const struct dw_entry *entry,
                       uint64_t code_start, uint32_t value, span_list *spans)
{
    const struct ranges ranges = {unit, code_start, value, spans};
    struct dw_value list = entry->at[AT_RANGES], high = entry->at[AT_HIGH_PC];
    if (spans->count >= MAX_SPANS)
        return;
    if (!list.form) {
        uint64_t start = address_of(unit, entry->at[AT_LOW_PC]);
        bool is_address = high.form == DW_FORM_addr || is_indexed(high);
        add(&ranges, start, is_address ? address_of(unit, high) : start + high.number);
        return;
    }
    if (list.form == DW_FORM_rnglistx) {
        uint64_t lists = unit->root.at[AT_RNGLISTS_BASE].number;
        struct cursor slot = cursor_from(unit->file->sections[SECTION_RNGLISTS],
                                         lists + list.number * unit->offset_size);
        list.number = lists + cursor_word(&slot, unit->offset_size);
    }
    uint64_t base = address_of(unit, unit->root.at[AT_LOW_PC]);
    if (unit->version == 5)
        read_list(&ranges, list.number, base);
    else
        read_old_list(&ranges, list.number, base);
}
