#include "client/symbols/outline.h"

#include "client/symbols/frame_bounds.h"
#include "client/symbols/inflate.h"
#include "client/symbols/stubs.h"
#include "client/symbols/symbol_list.h"
#include "common/go_table.h"
#include "common/io.h"

#include <sys/stat.h>

#define VERSION_HIDDEN 0x8000
#define MAX_KERNEL_LIST (256 * MIB)
/* Nothing marks the end of the kernel's last function. */
#define LAST_KERNEL_FUNCTION_SIZE (4 * KIB)

/* Arm's marks for code and data, the assembler's labels, and mold's names for its stubs. */
static bool is_marker(const char *name)
{
    const char *dollar = strrchr(name, '$');
    return !*name || *name == '$' || g_str_has_prefix(name, ".L") ||
           g_str_has_prefix(name, ".annobin") || (dollar && g_str_has_prefix(dollar, "$plt"));
}

static enum symbol_kind kind_of(const GElf_Sym *symbol, const char *name, GElf_Versym version)
{
    if (GELF_ST_BIND(symbol->st_info) == STB_LOCAL)
        return GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE ? SYMBOL_LABEL : SYMBOL_LOCAL;
    const char *at = strchr(name, '@');
    if ((version & VERSION_HIDDEN) || (at && at[1] != '@'))
        return SYMBOL_OLD_VERSION;
    return GELF_ST_BIND(symbol->st_info) == STB_WEAK ? SYMBOL_WEAK : SYMBOL_GLOBAL;
}

static void read_symbols(Elf *elf, const char *section_name, symbol_list *symbols)
{
    GElf_Shdr header, home;
    Elf_Data *data = elf ? elf_getdata(elf_section(elf, section_name, &header), NULL) : NULL;
    if (!data || !data->d_buf)
        return;
    Elf_Data *versions = header.sh_type == SHT_DYNSYM
                             ? elf_getdata(elf_section(elf, ".gnu.version", &home), NULL)
                             : NULL;
    GElf_Sym entry;
    for (int i = 0; gelf_getsym(data, i, &entry); i++) {
        int type = GELF_ST_TYPE(entry.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
            !gelf_getshdr(elf_getscn(elf, entry.st_shndx), &home) ||
            !(home.sh_flags & SHF_EXECINSTR) || entry.st_value < home.sh_addr)
            continue;
        const char *name = elf_strptr(elf, header.sh_link, entry.st_name);
        if (!name || is_marker(name))
            continue;
        GElf_Versym version = 0;
        gelf_getversym(versions, i, &version);
        VEC_PUSH(symbols, {.start = entry.st_value,
                           .end = entry.st_size ? entry.st_value + entry.st_size
                                                : home.sh_addr + home.sh_size,
                           .name = name,
                           .kind = kind_of(&entry, name, version),
                           .sized = entry.st_size != 0,
                           .indirect = type == STT_GNU_IFUNC});
    }
}

/* The table's length is written nowhere but in hash tables, so it is taken to reach the next one.
 */
static void find_dynamic_tables(Elf *elf, const GElf_Phdr *dynamic, struct cursor *table,
                                struct cursor *strings)
{
    Elf_Data *data =
        elf_getdata_rawchunk(elf, (int64_t)dynamic->p_offset, dynamic->p_filesz, ELF_T_DYN);
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
        if (entry.d_tag == DT_SYMTAB || entry.d_tag == DT_STRTAB)
            *(entry.d_tag == DT_SYMTAB ? table : strings) = elf_bytes_at(elf, entry.d_un.d_ptr);
    }
    for (int i = 0; gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
        bool is_table = entry.d_tag == DT_STRTAB || entry.d_tag == DT_HASH ||
                        entry.d_tag == DT_GNU_HASH || entry.d_tag == DT_VERSYM;
        const uint8_t *next = elf_bytes_at(elf, entry.d_un.d_ptr).at;
        if (is_table && next > table->at && next < table->end)
            table->end = next;
    }
}

/* For a file with no section headers, such as a library that was rebuilt from memory. */
static void read_exported_functions(Elf *elf, symbol_list *symbols)
{
    GElf_Phdr dynamic;
    struct cursor table = {0}, strings = {0};
    if (gelf_getclass(elf) == ELFCLASS64 &&
        elf_next_segment(elf, PT_DYNAMIC, &(size_t){0}, &dynamic))
        find_dynamic_tables(elf, &dynamic, &table, &strings);
    for (GElf_Sym entry; cursor_left(&table) >= sizeof(entry);) {
        memcpy(&entry, cursor_take(&table, sizeof(entry)), sizeof(entry));
        const char *name = cursor_string_at(strings, entry.st_name);
        if (GELF_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_shndx != SHN_UNDEF && *name)
            VEC_PUSH(symbols, {entry.st_value, entry.st_value + entry.st_size, name,
                               kind_of(&entry, name, 0), .sized = true});
    }
}

static void read_go_functions(Elf *elf, symbol_list *symbols)
{
    struct go_table table;
    struct go_function function;
    if (!go_table_init(&table, elf))
        return;
    for (uint32_t i = 0; i < table.function_count; i++) {
        if (go_function_get(&table, i, &function))
            VEC_PUSH(symbols,
                     {function.start, function.end, function.name, SYMBOL_EXACT, .sized = true});
    }
}

/* Adds what the symbols lack: stubs, and the bounds of functions with no name. */
static void complete(Elf *binary, const span_list *bounds, struct table *outline)
{
    span_list more = {0};
    spans_seal(&outline->code);
    stubs_name_plt(binary, outline, &more);
    stubs_name_vdso_bodies(binary, bounds, outline, &more);
    VEC_FOREACH(frame, bounds) {
        const struct span *named = spans_find(&outline->code, frame->start);
        if (!named || named->end < frame->end)
            VEC_PUSH(&more, *frame);
    }
    VEC_FOREACH(span, &more)
        VEC_PUSH(&outline->code, *span);
    VEC_DEINIT(&more);
    spans_seal(&outline->code);
}

void outline_from_elf(Elf *binary, Elf *separate, struct table *outline)
{
    span_list bounds = {0};
    frame_bounds_read(binary, &bounds);
    spans_seal(&bounds);

    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
    AUTO(elf_close) Elf *embedded = separate ? NULL : inflate_debugdata(binary, buffers);
    symbol_list symbols = {0};
    read_symbols(binary, ".dynsym", &symbols);
    if (!elf_nextscn(binary, NULL))
        read_exported_functions(binary, &symbols);
    read_symbols(binary, ".symtab", &symbols);
    read_symbols(separate ?: embedded, ".symtab", &symbols);
    read_go_functions(binary, &symbols);
    symbols_choose(&symbols, &bounds, outline);
    VEC_DEINIT(&symbols);

    complete(binary, &bounds, outline);
    VEC_DEINIT(&bounds);
}

void outline_from_kernel(int fd, struct table *outline)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || (size_t)status.st_size > MAX_KERNEL_LIST)
        return;
    AUTO_FREE char *text = xcalloc((size_t)status.st_size + 1, 1);
    if (!read_all_at(fd, text, (size_t)status.st_size, 0))
        return;
    symbol_list symbols = {0};
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char *name;
        uint64_t start = strtoull(line, &name, 16);
        if (name > line && *name == ' ')
            VEC_PUSH(&symbols, {start, UINT64_MAX, name + 1, .kind = SYMBOL_GLOBAL});
    }
    uint64_t end = symbols.count ? symbols.items[symbols.count - 1].start : 0;
    VEC_FOREACH(symbol, &symbols)
        symbol->end = end + LAST_KERNEL_FUNCTION_SIZE;
    symbols_choose(&symbols, &(span_list){0}, outline);
    VEC_DEINIT(&symbols);
    spans_seal(&outline->code);
}
