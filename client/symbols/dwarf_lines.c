#include "client/symbols/dwarf_lines.h"

#include <glib.h>

struct line_header {
    uint8_t step, line_range, opcode_base;
    int8_t line_base;
    struct cursor argument_counts;
};

/* A program's rows as it gives them: runs of rising addresses, in any order. */
struct runs {
    VEC(struct row) rows; /* their files are indexes; NO_INDEX ends a run */
    span_list bounds;     /* values are each run's first row */
    size_t first;         /* of the run that is being read */
};

uint32_t line_files_path(struct line_files *files, uint64_t index, struct table *table)
{
    if (index >= files->files.count)
        return 0;
    struct line_file *file = &files->files.items[index];
    if (file->path || !*file->name)
        return file->path;
    const char *directory = "", *base = "";
    if (*file->name != '/' && file->directory < files->directories.count)
        directory = files->directories.items[file->directory];
    /* Directory 0 is the unit's own. */
    if (*file->name != '/' && *directory != '/' && (file->directory || !*directory))
        base = files->unit_directory;
    g_autofree char *path = g_build_filename(base, directory, file->name, NULL);
    return file->path = table_add_file(table, path, file->md5);
}

void line_files_deinit(struct line_files *files)
{
    VEC_DEINIT(&files->directories);
    VEC_DEINIT(&files->files);
}

static void read_old_files(struct cursor *bytes, struct line_files *files)
{
    VEC_PUSH(&files->directories, "");
    for (const char *directory; *(directory = cursor_string(bytes));)
        VEC_PUSH(&files->directories, directory);
    VEC_PUSH(&files->files, {.name = ""});
    for (const char *name; *(name = cursor_string(bytes));) {
        VEC_PUSH(&files->files, {name, .directory = cursor_uleb(bytes)});
        cursor_uleb(bytes); /* its time and its size */
        cursor_uleb(bytes);
    }
}

/* DWARF 5 lists directories and files alike, each list after a description of its columns. */
static void read_list(const struct dw_unit *unit, struct cursor *bytes, bool of_directories,
                      struct line_files *files)
{
    unsigned column_count = cursor_u8(bytes);
    struct cursor columns = *bytes;
    for (unsigned i = 0; i < 2 * column_count; i++)
        cursor_uleb(bytes);
    for (uint64_t left = cursor_uleb(bytes); left && left <= cursor_left(bytes); left--) {
        struct line_file file = {.name = ""};
        struct cursor column = columns;
        for (unsigned i = 0; i < column_count; i++) {
            uint64_t content = cursor_uleb(&column);
            struct cursor raw = *bytes;
            struct dw_value value = dw_read_value(unit, bytes, cursor_uleb(&column));
            if (content == DW_LNCT_path)
                file.name = dw_string(unit, value);
            else if (content == DW_LNCT_directory_index)
                file.directory = value.number;
            else if (content == DW_LNCT_MD5)
                file.md5 = cursor_take(&raw, MD5_SIZE);
        }
        if (of_directories)
            VEC_PUSH(&files->directories, file.name);
        else
            VEC_PUSH(&files->files, file);
    }
}

/* Leaves `program` at its first instruction. */
static bool read_header(const struct dw_unit *unit, struct cursor *program,
                        struct line_header *header, struct line_files *files)
{
    uint16_t version = cursor_u16(program);
    cursor_take(program, version >= 5 ? 2 : 0);
    struct cursor bytes = cursor_split(program, cursor_word(program, unit->offset_size));
    header->step = cursor_u8(&bytes);
    cursor_take(&bytes, version >= 4 ? 2 : 1);
    header->line_base = (int8_t)cursor_u8(&bytes);
    header->line_range = cursor_u8(&bytes);
    header->opcode_base = cursor_u8(&bytes);
    header->argument_counts = cursor_split(&bytes, (uint64_t)header->opcode_base - 1);
    if (bytes.failed || version < 2 || version > 5 || !header->line_range)
        return false;
    if (version == 5) {
        read_list(unit, &bytes, true, files);
        read_list(unit, &bytes, false, files);
    } else {
        read_old_files(&bytes, files);
    }
    return true;
}

static void run_extended(struct cursor *program, struct row *state, struct runs *runs)
{
    struct cursor operation = cursor_split(program, cursor_uleb(program));
    uint8_t opcode = cursor_u8(&operation);
    if (opcode == DW_LNE_set_address) {
        state->address = cursor_word(&operation, cursor_left(&operation));
    } else if (opcode == DW_LNE_end_sequence) {
        VEC_PUSH(&runs->rows, {.address = state->address, .file = NO_INDEX});
        spans_add(&runs->bounds, runs->rows.items[runs->first].address, state->address,
                  (uint32_t)runs->first);
        runs->first = runs->rows.count;
        *state = (struct row){.file = 1, .line = 1};
    }
}

static void run_program(const struct line_header *header, struct cursor program, struct runs *runs)
{
    struct row state = {.file = 1, .line = 1};
    while (cursor_left(&program)) {
        unsigned opcode = *program.at++;
        if (opcode >= header->opcode_base) {
            opcode -= header->opcode_base;
            state.address += (uint64_t)(opcode / header->line_range) * header->step;
            state.line += (uint32_t)header->line_base + opcode % header->line_range;
            opcode = DW_LNS_copy;
        }
        switch (opcode) {
        case 0:
            run_extended(&program, &state, runs);
            break;
        case DW_LNS_copy:
            VEC_PUSH(&runs->rows, state);
            break;
        case DW_LNS_advance_pc:
            state.address += cursor_uleb(&program) * header->step;
            break;
        case DW_LNS_advance_line:
            state.line += (uint32_t)cursor_sleb(&program);
            break;
        case DW_LNS_set_file:
            state.file = (uint32_t)cursor_uleb(&program);
            break;
        case DW_LNS_const_add_pc:
            state.address +=
                (uint64_t)((255U - header->opcode_base) / header->line_range) * header->step;
            break;
        case DW_LNS_fixed_advance_pc:
            state.address += cursor_u16(&program);
            break;
        default:
            for (unsigned left = header->argument_counts.at[opcode - 1]; left; left--)
                cursor_uleb(&program);
        }
    }
}

void dwarf_lines_read(const struct dw_unit *unit, uint64_t code_start, struct table *table,
                      struct line_files *files)
{
    *files = (struct line_files){.unit_directory = dw_string(unit, unit->root.at[AT_COMP_DIR])};
    struct dw_value place = unit->root.at[AT_STMT_LIST];
    struct cursor rest = cursor_from(unit->file->sections[SECTION_LINE], place.number);
    struct dw_unit encoding = *unit;
    struct cursor program = dw_take_block(&rest, &encoding.offset_size);
    struct line_header header;
    if (!place.form || !read_header(&encoding, &program, &header, files))
        return;

    struct runs runs = {0};
    run_program(&header, program, &runs);
    spans_seal(&runs.bounds);
    uint64_t covered_until = code_start;
    VEC_FOREACH(run, &runs.bounds) {
        if (run->start < covered_until)
            continue;
        for (const struct row *row = &runs.rows.items[run->value]; row->file != NO_INDEX; row++)
            table_add_row(table, (struct row){row->address,
                                              line_files_path(files, row->file, table), row->line});
        table_add_row(table, (struct row){.address = run->end});
        covered_until = run->end;
    }
    VEC_DEINIT(&runs.rows);
    VEC_DEINIT(&runs.bounds);
}
