#include "client/symbols/dwarf_names.h"

#include "client/symbols/demangle.h"

#define MAX_REFERENCES 16
#define MAX_SCOPES 32

void open_unit_deinit(struct open_unit *open)
{
    dw_unit_deinit(&open->unit);
    VEC_DEINIT(&open->scopes);
}

void unit_directory_scan(struct unit_directory *directory)
{
    struct dw_unit unit;
    for (uint64_t offset = 0; dw_unit_peek(&directory->file, offset, &unit); offset = unit.end)
        spans_add(&directory->units, offset, unit.end, 0);
}

void unit_directory_close_units(struct unit_directory *directory)
{
    MAP_FOREACH(slot, &directory->open) {
        open_unit_deinit(slot->pointer);
        free(slot->pointer);
    }
    map_deinit(&directory->open);
}

void unit_directory_deinit(struct unit_directory *directory)
{
    unit_directory_close_units(directory);
    VEC_DEINIT(&directory->units);
}

static const uint8_t *unit_start(const struct dw_unit *unit)
{
    return unit->file->sections[SECTION_INFO].at + unit->offset;
}

static struct entry_place place_in_unit(struct open_unit *home, uint64_t offset)
{
    const struct dw_unit *unit = &home->unit;
    bool inside = unit->end > unit->offset && offset < unit->end - unit->offset;
    return (struct entry_place){home, inside ? unit_start(unit) + offset : NULL};
}

static struct entry_place place_in_file(struct unit_directory *directory, uint64_t offset)
{
    const struct span *bounds = spans_find(&directory->units, offset);
    if (!bounds)
        return (struct entry_place){0};
    struct map_slot *slot = map_put(&directory->open, bounds->start);
    if (!slot->pointer) {
        struct open_unit *open = slot->pointer = NEW(struct open_unit);
        dw_unit_init(&directory->file, bounds->start, &open->unit);
    }
    return place_in_unit(slot->pointer, offset - bounds->start);
}

struct entry_place dwarf_follow(struct dwarf_files *files, struct open_unit *from,
                                struct dw_value reference)
{
    switch (reference.form) {
    case DW_FORM_ref1 ... DW_FORM_ref_udata:
        return place_in_unit(from, reference.number);
    case DW_FORM_ref_addr:
        if (from->unit.file == &files->own.file)
            return place_in_file(&files->own, reference.number);
        if (from->unit.file == &files->shared.file)
            return place_in_file(&files->shared, reference.number);
        return place_in_unit(from, reference.number - from->unit.offset);
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
        return place_in_file(&files->shared, reference.number);
    default:
        return (struct entry_place){0};
    }
}

static void read_entry(struct entry_place place, struct dw_entry *entry)
{
    const struct dw_unit *unit = &place.home->unit;
    struct cursor bytes = {.at = place.at, .end = unit->entries.end};
    const struct dw_shape *shape = dw_next_shape(unit, &bytes);
    dw_read_entry(unit, &bytes, shape ?: &(struct dw_shape){0}, entry);
}

static const char *mangled_name(const struct dw_unit *unit, const struct dw_entry *entry)
{
    const char *name = dw_string(unit, entry->at[AT_LINKAGE_NAME]);
    return symbol_is_mangled(name) ? name : "";
}

struct entry_place dwarf_find_declaration(struct dwarf_files *files, struct entry_place place)
{
    for (int step = 0; place.at && step < MAX_REFERENCES; step++) {
        struct dw_entry entry;
        read_entry(place, &entry);
        if (*mangled_name(&place.home->unit, &entry))
            break;
        struct entry_place origin = dwarf_follow(files, place.home, entry.at[AT_ORIGIN]);
        if (!origin.at)
            break;
        place = origin;
    }
    return place;
}

const char *dwarf_mangled_name(struct entry_place declaration)
{
    struct dw_entry entry;
    read_entry(declaration, &entry);
    return mangled_name(&declaration.home->unit, &entry);
}

static bool is_scope(uint16_t tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_subprogram;
}

/* Entries do not point to their parents, so this reads the whole unit. */
static void find_scopes(struct open_unit *open)
{
    const struct dw_unit *unit = &open->unit;
    VEC(uint32_t) path = {0}; /* for each open entry: its innermost scope */
    for (struct cursor bytes = unit->entries; cursor_left(&bytes);) {
        uint64_t offset = (uint64_t)(bytes.at - unit_start(unit));
        const struct dw_shape *shape = dw_next_shape(unit, &bytes);
        if (shape)
            dw_skip_entry(unit, &bytes, shape);
        uint32_t scope = path.count ? path.items[path.count - 1] : NO_INDEX;
        if (shape && shape->has_children) {
            if (is_scope(shape->tag)) {
                VEC_PUSH(&open->scopes, {offset, offset, shape->tag, scope});
                scope = (uint32_t)open->scopes.count - 1;
            }
            VEC_PUSH(&path, scope);
        } else if (!shape && path.count) {
            path.count--;
            if (scope < open->scopes.count)
                open->scopes.items[scope].end = offset;
        }
    }
    VEC_DEINIT(&path);
    open->has_scopes = true;
}

static const struct span *scope_of(struct entry_place place)
{
    uint64_t language = place.home->unit.root.at[AT_LANGUAGE].number;
    if (language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
        language == DW_LANG_C11)
        return NULL;
    if (!place.home->has_scopes)
        find_scopes(place.home);
    /* One byte back is outside the entry's own scope, and outside that of its elder sibling. */
    return spans_find(&place.home->scopes,
                      (uint64_t)(place.at - unit_start(&place.home->unit)) - 1);
}

/* What to call a scope with no name, given the name of what is in it. */
static const char *anonymous_scope(uint32_t tag, const char *member)
{
    if (tag == DW_TAG_namespace)
        return "(anonymous namespace)";
    return g_str_has_prefix(member, "operator()") ? "{lambda}" : "{unnamed type}";
}

void dwarf_qualified_name(struct dwarf_files *files, struct entry_place declaration, GString *name)
{
    uint32_t tag = DW_TAG_subprogram;
    for (int depth = 0; declaration.at && depth < MAX_SCOPES; depth++) {
        const struct dw_unit *unit = &declaration.home->unit;
        struct dw_entry entry;
        read_entry(declaration, &entry);
        const char *mangled = tag == DW_TAG_subprogram ? mangled_name(unit, &entry) : "";
        g_autofree char *demangled = *mangled ? symbol_demangle(mangled) : NULL;
        const char *part = demangled ?: dw_string(unit, entry.at[AT_NAME]);
        if (depth) {
            part = *part ? part : anonymous_scope(tag, name->str);
            g_string_prepend(name, "::");
        }
        g_string_prepend(name, part);
        const struct span *scope = *mangled || !*part ? NULL : scope_of(declaration);
        if (!scope)
            return;
        tag = scope->value;
        declaration = dwarf_find_declaration(files, place_in_unit(declaration.home, scope->start));
    }
}
