#include "common/go_table.h"

/* Positions in the runtime's structures: `moduledata` in words, then pcdata and funcdata slots. */
enum {
    MODULE_NAMES = 1,
    MODULE_TEXT = 22,
    MODULE_FUNCTION_DATA_1_18 = 38,
    MODULE_FUNCTION_DATA_1_20 = 40,
    MODULE_FUNCTION_DATA_LAST = 48,
    INLINE_SERIES_SLOT = 2,
    INLINE_TREE_SLOT = 3,
};

/* Some linkers leave a pointer 0 in the file, and give its value only in a relocation. */
static bool next_relocation(struct cursor *relocations, uint64_t *place, uint64_t *value)
{
    *place = cursor_u64(relocations);
    cursor_u64(relocations);
    *value = cursor_u64(relocations);
    return !relocations->failed;
}

static uint64_t pointer_at(const struct go_table *table, uint64_t address)
{
    struct cursor bytes = elf_bytes_at(table->elf, address);
    uint64_t place, value = cursor_word(&bytes, table->word_size);
    if (value)
        return value;
    struct cursor relocations = elf_section_bytes(table->elf, ".rela.dyn");
    while (next_relocation(&relocations, &place, &value)) {
        if (place == address)
            return value;
    }
    return 0;
}

static uint64_t module_field(const struct go_table *table, uint64_t module, uint64_t field)
{
    return module ? pointer_at(table, module + field * table->word_size) : 0;
}

/* The runtime's `moduledata` starts with pointers to the table and to its names. */
static uint64_t find_module(const struct go_table *table)
{
    uint64_t names =
        table->address + (uint64_t)(table->names.at - elf_bytes_at(table->elf, table->address).at);
    GElf_Shdr header;
    if (elf_section(table->elf, ".go.module", &header))
        return header.sh_addr;
    if (!elf_section(table->elf, ".noptrdata", &header))
        return 0;
    struct cursor data = elf_section_stored(table->elf, &header);
    for (uint64_t at = header.sh_addr; cursor_left(&data); at += table->word_size) {
        if (cursor_word(&data, table->word_size) == table->address &&
            module_field(table, at, MODULE_NAMES) == names)
            return at;
    }
    struct cursor relocations = elf_section_bytes(table->elf, ".rela.dyn");
    for (uint64_t place, value; next_relocation(&relocations, &place, &value);) {
        if (value == table->address && place - header.sh_addr < header.sh_size)
            return place;
    }
    return 0;
}

static bool read_header(struct go_table *table, struct cursor bytes)
{
    static const uint32_t magics[] = {
        [GO_1_16] = 0xfffffffa, [GO_1_18] = 0xfffffff0, [GO_1_20] = 0xfffffff1};
    struct cursor header = bytes;
    uint32_t magic = cursor_u32(&header);
    for (table->version = GO_1_16; magics[table->version] != magic; table->version++) {
        if (table->version == GO_1_20)
            return false;
    }
    uint16_t padding = cursor_u16(&header);
    table->pc_step = cursor_u8(&header);
    size_t word = table->word_size = cursor_u8(&header);
    if (padding || !table->pc_step || table->pc_step > 4 || (word != 4 && word != 8))
        return false;
    uint64_t count = cursor_word(&header, word);
    cursor_take(&header, table->version == GO_1_16 ? word : 2 * word);
    struct cursor *parts[] = {&table->names, &table->units, &table->files, &table->series,
                              &table->functions};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        *parts[i] = cursor_from(bytes, cursor_word(&header, word));
        if (parts[i]->failed || parts[i]->at < (i ? parts[i - 1]->at : header.at))
            return false;
    }
    table->function_count = (uint32_t)count;
    return count && count < MIN(cursor_left(&table->functions) / 8, UINT32_MAX);
}

static bool find_header(struct go_table *table)
{
    GElf_Shdr header;
    if (elf_section(table->elf, ".gopclntab", &header) ||
        elf_section(table->elf, ".data.rel.ro.gopclntab", &header)) {
        table->address = header.sh_addr;
        table->size = header.sh_size;
        return read_header(table, elf_section_stored(table->elf, &header));
    }
    /* The system's linker merges the table of a position-independent program into this. */
    if (!elf_section(table->elf, ".noptrdata", &header) ||
        !elf_section(table->elf, ".data.rel.ro", &header))
        return false;
    struct cursor bytes = elf_section_stored(table->elf, &header);
    for (table->address = header.sh_addr; cursor_left(&bytes); table->address += 4) {
        if (read_header(table, bytes))
            return true;
        cursor_u32(&bytes);
    }
    return false;
}

bool go_table_init(struct go_table *table, Elf *elf)
{
    *table = (struct go_table){.elf = elf};
    if (!find_header(table))
        return false;
    if (table->version == GO_1_16)
        return true;
    /* From Go 1.26 the header's field is unused. */
    table->text = pointer_at(table, table->address + 8 + 2 * (uint64_t)table->word_size)
                      ?: module_field(table, find_module(table), MODULE_TEXT);
    return table->text != 0;
}

static size_t field_size(const struct go_table *table)
{
    return table->version == GO_1_16 ? table->word_size : 4;
}

/* The functions part starts with pairs: an entry point, and where the function's record is. */
static uint64_t index_field(const struct go_table *table, uint64_t field)
{
    struct cursor bytes = cursor_from(table->functions, field * field_size(table));
    return cursor_word(&bytes, field_size(table));
}

static uint64_t entry_point(const struct go_table *table, uint64_t index)
{
    return table->text + index_field(table, index * 2);
}

bool go_function_get(const struct go_table *table, uint32_t index, struct go_function *function)
{
    if (index >= table->function_count)
        return false;
    *function = (struct go_function){.start = entry_point(table, index),
                                     .end = entry_point(table, (uint64_t)index + 1)};
    struct cursor record =
        cursor_from(table->functions, index_field(table, (uint64_t)index * 2 + 1));
    cursor_take(&record, field_size(table));
    function->name = cursor_string_at(table->names, cursor_u32(&record));
    cursor_u64(&record); /* the size of the arguments, and the call of deferreturn */
    function->sp_series = cursor_u32(&record);
    function->file_series = cursor_u32(&record);
    function->line_series = cursor_u32(&record);
    uint64_t series_count = cursor_u32(&record);
    function->unit = cursor_u32(&record);
    cursor_take(&record, table->version == GO_1_20 ? 5 : 1); /* the first line, and an id */
    function->flags = cursor_u8(&record);
    cursor_u8(&record);
    uint8_t data_count = cursor_u8(&record);
    struct cursor series =
        cursor_from(cursor_split(&record, series_count * 4), (uint64_t)INLINE_SERIES_SLOT * 4);
    function->inline_series = cursor_u32(&series);
    if (data_count > INLINE_TREE_SLOT) {
        size_t padding = (size_t)(record.at - table->functions.at) % field_size(table);
        function->inline_tree_slot =
            cursor_from(record, padding + INLINE_TREE_SLOT * field_size(table));
    }
    return !record.failed && function->start < function->end;
}

bool go_function_find(const struct go_table *table, uint64_t pc, struct go_function *function)
{
    uint32_t low = 0, high = table->function_count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        if (entry_point(table, middle) <= pc)
            low = middle;
        else
            high = middle;
    }
    return go_function_get(table, low, function) && function->start <= pc && pc < function->end;
}

struct go_series go_series_begin(const struct go_table *table, const struct go_function *function,
                                 uint32_t offset)
{
    return (struct go_series){
        .bytes = offset ? cursor_from(table->series, offset) : cursor_over(NULL, 0),
        .start = function->start,
        .end = function->start,
        .value = -1,
        .pc_step = table->pc_step,
    };
}

bool go_series_next(struct go_series *series)
{
    bool first = series->start == series->end;
    uint32_t change = (uint32_t)cursor_uleb(&series->bytes);
    if (!change && !first)
        return false;
    series->value = (int32_t)((uint32_t)series->value + (-(change & 1) ^ (change >> 1)));
    series->start = series->end;
    series->end += cursor_uleb(&series->bytes) * series->pc_step;
    return series->end > series->start;
}

int32_t go_sp_delta(const struct go_table *table, const struct go_function *function, uint64_t pc)
{
    struct go_series deltas = go_series_begin(table, function, function->sp_series);
    while (go_series_next(&deltas)) {
        if (pc < deltas.end)
            return deltas.value;
    }
    return -1;
}

const char *go_file_name(const struct go_table *table, const struct go_function *function,
                         int32_t file)
{
    struct cursor slot = cursor_from(table->units, ((uint64_t)function->unit + (uint32_t)file) * 4);
    uint32_t offset = cursor_u32(&slot);
    return slot.failed ? "" : cursor_string_at(table->files, offset);
}

uint64_t go_function_data(const struct go_table *table)
{
    if (table->version == GO_1_16)
        return 0;
    uint64_t module = find_module(table);
    if (table->version == GO_1_18)
        return module_field(table, module, MODULE_FUNCTION_DATA_1_18);
    /* From Go 1.26 the data is in the table's section, whichever field points to it. */
    for (uint64_t field = MODULE_FUNCTION_DATA_1_20; field <= MODULE_FUNCTION_DATA_LAST; field++) {
        uint64_t data = module_field(table, module, field);
        if (data > table->address && data - table->address < table->size)
            return data;
    }
    return module_field(table, module, MODULE_FUNCTION_DATA_1_20);
}

const char *go_inlined_call(const struct go_table *table, uint64_t function_data,
                            const struct go_function *function, int32_t call, uint64_t *call_pc)
{
    struct cursor slot = function->inline_tree_slot;
    uint64_t tree = function_data + cursor_word(&slot, field_size(table));
    bool is_short = table->version == GO_1_20;
    struct cursor record =
        cursor_from(elf_bytes_at(table->elf, tree),
                    (uint64_t)(uint32_t)call * (is_short ? 16 : 20) + (is_short ? 4 : 12));
    const char *name = cursor_string_at(table->names, cursor_u32(&record));
    *call_pc = function->start + cursor_u32(&record);
    bool has_base = function_data || table->version == GO_1_16;
    return has_base && !slot.failed && !record.failed ? name : "";
}
