#include "client/symbols/dwarf_reader.h"

#include "client/symbols/demangle.h"
#include "client/symbols/dwarf_lines.h"
#include "client/symbols/dwarf_names.h"
#include "client/symbols/dwarf_ranges.h"
#include "client/symbols/inflate.h"

#define SMALL_DWARF (32 * MIB)
#define MAX_OPEN_UNITS 512

struct dwarf_reader {
    const struct sources *sources;
    struct dwarf_files files;
    GPtrArray *buffers;
    bool was_compressed;
    uint64_t code_start;
    Elf *split_elf; /* the latest that was used, since a package serves many units */
    struct dw_file split_file;
    GPtrArray *split_buffers;
};

/* A function that the unit has code of. */
struct function {
    struct entry_place declaration;
    const char *symbol; /* of a copy that is not inlined, or NULL */
    uint32_t name;      /* in the table, once it is needed */
};

/* The state of reading one unit. */
struct walk {
    struct dwarf_reader *reader;
    const struct table *outline;
    struct table *table;
    struct open_unit *open;
    struct line_files lines;
    VEC(struct function) functions;
    struct map function_at; /* an entry's place -> its function's index plus 1 */
};

static uint64_t find_code_start(Elf *elf)
{
    uint64_t start = UINT64_MAX;
    GElf_Shdr header;
    const char *name;
    for (Elf_Scn *section = NULL; (section = elf_next_section(elf, section, &header, &name));) {
        if (header.sh_flags & SHF_EXECINSTR)
            start = MIN(start, header.sh_addr);
    }
    return MAX(start, 1);
}

struct dwarf_reader *dwarf_reader_create(const struct sources *sources)
{
    struct dwarf_reader *reader = NEW(struct dwarf_reader);
    struct unit_directory *own = &reader->files.own, *shared = &reader->files.shared;
    reader->sources = sources;
    reader->buffers = g_ptr_array_new_with_free_func(g_free);
    reader->split_buffers = g_ptr_array_new_with_free_func(g_free);
    reader->code_start = find_code_start(sources->dwarf);
    inflate_dwarf(sources->dwarf, false, &own->file, reader->buffers);
    reader->was_compressed = reader->buffers->len;
    if (sources->shared)
        inflate_dwarf(sources->shared, false, &shared->file, reader->buffers);
    own->file.shared_strings = shared->file.sections[SECTION_STR];
    unit_directory_scan(own);
    unit_directory_scan(shared);
    return reader;
}

void dwarf_reader_destroy(struct dwarf_reader *reader)
{
    if (!reader)
        return;
    unit_directory_deinit(&reader->files.own);
    unit_directory_deinit(&reader->files.shared);
    g_ptr_array_unref(reader->buffers);
    g_ptr_array_unref(reader->split_buffers);
    free(reader);
}

bool dwarf_reader_is_worth_finishing(const struct dwarf_reader *reader)
{
    return reader->was_compressed &&
           cursor_left(&reader->files.own.file.sections[SECTION_INFO]) <= SMALL_DWARF;
}

void dwarf_reader_list_units(struct dwarf_reader *reader, span_list *units)
{
    const struct unit_directory *own = &reader->files.own;
    struct map claimed = {0};
    span_list ranges = {0};
    for (uint32_t i = 0; i < own->units.count; i++) {
        AUTO(dw_unit_deinit) struct dw_unit unit;
        /* Go's own table says as much, and survives stripping. */
        if (!dw_unit_init(&own->file, own->units.items[i].start, &unit) ||
            (reader->sources->has_go_table && unit.root.at[AT_LANGUAGE].number == DW_LANG_Go))
            continue;
        ranges.count = 0;
        dwarf_ranges_read(&unit, &unit.root, reader->code_start, i, &ranges);
        /* Every unit with a copy of an inline function may claim the one kept: the first's. */
        VEC_FOREACH(range, &ranges) {
            if (!map_put(&claimed, range->start)->number++)
                VEC_PUSH(units, *range);
        }
    }
    VEC_DEINIT(&ranges);
    map_deinit(&claimed);
}

static uint32_t function_of(struct walk *walk, struct entry_place place)
{
    const struct map_slot *known = map_find(&walk->function_at, (uintptr_t)place.at);
    if (known)
        return (uint32_t)known->number - 1;
    struct entry_place declaration = dwarf_find_declaration(&walk->reader->files, place);
    struct map_slot *slot = map_put(&walk->function_at, (uintptr_t)declaration.at);
    if (!slot->number) {
        VEC_PUSH(&walk->functions, {.declaration = declaration});
        slot->number = walk->functions.count;
    }
    uint64_t number = slot->number;
    map_put(&walk->function_at, (uintptr_t)place.at)->number = number;
    return (uint32_t)number - 1;
}

/* Returns the new call, or NO_INDEX if the entry has no code. Its name is a function's index. */
static uint32_t add_call(struct walk *walk, const uint8_t *at, const struct dw_entry *entry,
                         uint32_t caller)
{
    struct table *table = walk->table;
    uint32_t index = (uint32_t)table->calls.count;
    size_t first = table->code.count;
    dwarf_ranges_read(&walk->open->unit, entry, walk->reader->code_start, index, &table->code);
    if (table->code.count == first)
        return NO_INDEX;
    struct call call = {.caller = caller};
    if (caller == NO_INDEX) {
        call.name = function_of(walk, (struct entry_place){walk->open, at});
        struct function *function = &walk->functions.items[call.name];
        const struct span *symbol =
            spans_find(&walk->outline->code, table->code.items[first].start);
        if (symbol && symbol->value && !function->symbol)
            function->symbol = table_string(walk->outline, symbol->value);
    } else {
        call.name =
            function_of(walk, dwarf_follow(&walk->reader->files, walk->open, entry->at[AT_ORIGIN]));
        call.line = (uint32_t)entry->at[AT_CALL_LINE].number;
        if (entry->at[AT_CALL_FILE].form)
            call.file = line_files_path(&walk->lines, entry->at[AT_CALL_FILE].number, table);
    }
    VEC_PUSH(&table->calls, call);
    return index;
}

static void read_calls(struct walk *walk)
{
    const struct dw_unit *unit = &walk->open->unit;
    VEC(uint32_t) outer = {0};
    uint32_t current = NO_INDEX;
    for (struct cursor bytes = unit->entries; cursor_left(&bytes);) {
        const uint8_t *at = bytes.at;
        const struct dw_shape *shape = dw_next_shape(unit, &bytes);
        if (!shape) {
            current = outer.count ? outer.items[--outer.count] : NO_INDEX;
            continue;
        }
        uint32_t inner = current;
        bool is_inlined = shape->tag == DW_TAG_inlined_subroutine && current != NO_INDEX;
        if (shape->has_code && (is_inlined || shape->tag == DW_TAG_subprogram)) {
            struct dw_entry entry;
            dw_read_entry(unit, &bytes, shape, &entry);
            inner = add_call(walk, at, &entry, is_inlined ? current : NO_INDEX);
            /* A call with no addresses of its own can still hold others that have some. */
            inner = inner == NO_INDEX && is_inlined ? current : inner;
        } else {
            dw_skip_entry(unit, &bytes, shape);
        }
        if (shape->has_children) {
            VEC_PUSH(&outer, current);
            current = inner;
        }
    }
    VEC_DEINIT(&outer);
}

/*
 * DWARF gives no mangled name for a function with internal linkage, and a C function's private
 * alias. So that such a function has one name, inlined or not, it takes its symbol's if it has one.
 */
static uint32_t add_name(struct walk *walk, const struct function *function)
{
    if (!function->declaration.at)
        return 0;
    const char *name = dwarf_mangled_name(function->declaration);
    if (!*name && function->symbol)
        name = function->symbol;
    if (*name)
        return table_add_string(walk->table, name, symbol_stem_length(name));
    g_autoptr(GString) plain = g_string_new(NULL);
    dwarf_qualified_name(&walk->reader->files, function->declaration, plain);
    return table_add_string(walk->table, plain->str, plain->len);
}

static void name_calls(struct walk *walk)
{
    VEC_FOREACH(call, &walk->table->calls) {
        struct function *function = &walk->functions.items[call->name];
        bool in_outline = call->caller == NO_INDEX && function->symbol;
        if (!in_outline && !function->name)
            function->name = add_name(walk, function);
        call->name = function->name;
    }
}

/* A split unit leaves its addresses, and before DWARF 5 its ranges, with its skeleton. */
static bool open_split(struct dwarf_reader *reader, const struct dw_unit *skeleton,
                       struct dw_file *file, struct dw_unit *unit)
{
    Elf *elf = skeleton->split_id ? sources_split_file(reader->sources, skeleton->split_id) : NULL;
    if (!elf)
        return false;
    if (elf != reader->split_elf) {
        g_ptr_array_set_size(reader->split_buffers, 0);
        inflate_dwarf(elf, true, &reader->split_file, reader->split_buffers);
        reader->split_elf = elf;
    }
    *file = reader->split_file;
    file->sections[SECTION_ADDR] = skeleton->file->sections[SECTION_ADDR];
    file->sections[SECTION_RANGES] = cursor_from(skeleton->file->sections[SECTION_RANGES],
                                                 skeleton->root.at[AT_GNU_RANGES_BASE].number);
    if (!dw_split_unit_init(file, skeleton->split_id, unit))
        return false;
    unit->root.at[AT_ADDR_BASE] = skeleton->root.at[AT_ADDR_BASE];
    unit->root.at[AT_LOW_PC] = skeleton->root.at[AT_LOW_PC];
    return true;
}

void dwarf_reader_read_unit(struct dwarf_reader *reader, uint32_t number,
                            const struct table *outline, struct table *table)
{
    struct unit_directory *own = &reader->files.own, *shared = &reader->files.shared;
    if (own->open.count + shared->open.count > MAX_OPEN_UNITS) {
        unit_directory_close_units(own);
        unit_directory_close_units(shared);
    }
    struct dw_file split_file;
    AUTO(open_unit_deinit) struct open_unit whole = {0};
    AUTO(open_unit_deinit) struct open_unit split = {0};
    if (number >= own->units.count ||
        !dw_unit_init(&own->file, own->units.items[number].start, &whole.unit))
        return;
    struct walk walk = {.reader = reader, .outline = outline, .table = table};
    walk.open = open_split(reader, &whole.unit, &split_file, &split.unit) ? &split : &whole;
    dwarf_lines_read(&whole.unit, reader->code_start, table, &walk.lines);
    read_calls(&walk);
    name_calls(&walk);
    spans_seal(&table->code);
    line_files_deinit(&walk.lines);
    VEC_DEINIT(&walk.functions);
    map_deinit(&walk.function_at);
}
