#include "common/debug_files.h"

#include "common/io.h"
#include "common/packed_section.h"

#include <errno.h>
#include <limits.h>
#include <nettle/base16.h>
#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define MAX_BUILD_ID 64
/* Skeleton units are tiny, so more .debug_info than this is no use searching for them. */
#define SKELETONS_LIMIT (8 * MIB)
#define INFLATE_LIMIT (64 * MIB)

static bool has_section(Elf *elf, const char *name)
{
    GElf_Shdr header;
    return elf_section(elf, name, &header) && header.sh_type != SHT_NOBITS;
}

bool debug_link_separate(Elf *binary, struct debug_link *link)
{
    *link = (struct debug_link){DEBUG_SEPARATE, binary, .build_id = elf_build_id(binary)};
    link->name = elf_debuglink(binary, &link->crc);
    return !elf_has_dwarf(binary) && (*link->name || cursor_left(&link->build_id));
}

/* The standard form of dwz's link. Both files have the section, with the same checksum. */
static struct cursor supplement_id(Elf *elf, bool of_supplement, const char **name)
{
    struct cursor bytes = elf_section_bytes(elf, ".debug_sup");
    cursor_u16(&bytes);
    bool is_supplement = cursor_u8(&bytes);
    *name = cursor_string(&bytes);
    return cursor_split(&bytes, is_supplement == of_supplement ? cursor_uleb(&bytes) : 0);
}

bool debug_link_shared(Elf *dwarf, struct debug_link *link)
{
    *link = (struct debug_link){DEBUG_SHARED, dwarf,
                                .build_id = elf_section_bytes(dwarf, ".gnu_debugaltlink")};
    link->name = cursor_string(&link->build_id);
    if (!cursor_left(&link->build_id))
        link->build_id = supplement_id(dwarf, false, &link->name);
    return cursor_left(&link->build_id);
}

void unit_roots_deinit(struct unit_roots *roots)
{
    for (size_t i = 0; i < COUNT_OF(roots->buffers); i++)
        free(roots->buffers[i]);
}

/* Reads the sections from `first` to `last`, less those that it has. */
static void roots_read(struct unit_roots *roots, bool split, enum dw_section first,
                       enum dw_section last)
{
    for (enum dw_section i = first; i <= last; i++) {
        if (roots->tried & 1U << i)
            continue;
        roots->tried |= 1U << i;
        roots->file.sections[i] =
            packed_section_read(packed_section_find(roots->elf, dw_section_name(i, split).text),
                                INFLATE_LIMIT, &roots->buffers[i]);
    }
}

static bool may_have_skeletons(Elf *dwarf)
{
    return packed_section_find(dwarf, ".debug_addr").size &&
           (packed_section_find(dwarf, ".debug_info").size <= SKELETONS_LIMIT ||
            packed_section_find(dwarf, ".debug_gnu_pubnames").size);
}

bool debug_link_split(struct unit_roots *roots, struct debug_link *link)
{
    if (!roots->tried && !may_have_skeletons(roots->elf))
        return false;
    roots_read(roots, false, SECTION_INFO, SECTION_ABBREV);
    for (struct dw_unit header; dw_unit_peek(&roots->file, roots->position, &header);) {
        roots->position = header.end;
        if (header.version == 5 && header.type != DW_UT_skeleton)
            continue;
        AUTO(dw_unit_deinit) struct dw_unit unit;
        if (!dw_unit_init(&roots->file, header.offset, &unit) || !unit.split_id)
            continue;
        roots_read(roots, false, SECTION_STR, SECTION_STR_OFFSETS);
        *link = (struct debug_link){
            DEBUG_SPLIT, roots->elf, .name = dw_string(&unit, unit.root.at[AT_DWO_NAME]),
            .directory = dw_string(&unit, unit.root.at[AT_COMP_DIR]), .split_id = unit.split_id};
        return true;
    }
    return false;
}

static const char *split_mismatch(const struct debug_link *link, Elf *candidate)
{
    static const char *const differs = "it is from another build (its unit's id differs)";
    AUTO(unit_roots_deinit) struct unit_roots roots = {.elf = candidate};
    /* A package is asked about each of its units, and its index can answer. */
    roots_read(&roots, true, SECTION_CU_INDEX, SECTION_CU_INDEX);
    if (cursor_left(&roots.file.sections[SECTION_CU_INDEX]))
        return dw_narrow_package(&roots.file, link->split_id) ? NULL : differs;
    roots_read(&roots, true, SECTION_INFO, SECTION_ABBREV);
    if (!cursor_left(&roots.file.sections[SECTION_INFO]))
        return "it has no split DWARF that can be read; decompress it if it is compressed";
    AUTO(dw_unit_deinit) struct dw_unit unit;
    return dw_split_unit_init(&roots.file, link->split_id, &unit) ? NULL : differs;
}

static bool same_id(struct cursor a, struct cursor b)
{
    return cursor_left(&a) == cursor_left(&b) &&
           (!cursor_left(&a) || memcmp(a.at, b.at, cursor_left(&a)) == 0);
}

static const char *separate_mismatch(const struct debug_link *link, Elf *candidate)
{
    if (!same_id(link->build_id, elf_build_id(candidate)))
        return "it is from another build (its build-id differs)";
    /* A build-id can be forced, or kept by a tool that rewrites the code. */
    GElf_Shdr ours, theirs;
    if (elf_section(link->owner, ".text", &ours) &&
        (!elf_section(candidate, ".text", &theirs) || ours.sh_addr != theirs.sh_addr ||
         ours.sh_size != theirs.sh_size))
        return "it is from another build (its code is laid out differently)";
    bool adds_symbols = has_section(candidate, ".symtab") && !has_section(link->owner, ".symtab");
    return adds_symbols || elf_has_dwarf(candidate) ? NULL : "";
}

const char *debug_link_mismatch(const struct debug_link *link, Elf *candidate)
{
    if (link->kind == DEBUG_SEPARATE)
        return separate_mismatch(link, candidate);
    if (link->kind == DEBUG_SHARED) {
        const char *name;
        bool same = same_id(link->build_id, elf_build_id(candidate)) ||
                    same_id(link->build_id, supplement_id(candidate, true, &name));
        return same ? NULL : "it is from another build (its build-id differs)";
    }
    return split_mismatch(link, candidate);
}

static uint32_t crc_of_file(int fd)
{
    uint8_t block[16 * KIB];
    uLong crc = 0;
    ssize_t got;
    for (off_t at = 0; (got = TEMP_FAILURE_RETRY(pread(fd, block, sizeof(block), at))) > 0;
         at += got)
        crc = crc32(crc, block, (uInt)got);
    return (uint32_t)crc;
}

void debug_file_deinit(struct debug_file *file)
{
    elf_close(&file->elf);
    if (file->path)
        close_fd(&file->fd);
    free(file->path);
    *file = (struct debug_file){0};
}

struct hunt {
    const struct debug_search *search;
    const struct debug_link *link;
    struct debug_file *file;
    char *refusal;
    char by_id[2 * MAX_BUILD_ID + 32]; /* ".build-id/ab/cdef.debug", or "" */
};

static const char *mismatch_of_file(const struct debug_link *link, const struct debug_file *file)
{
    if (!file->elf)
        return "it is not an ELF file";
    const char *reason = debug_link_mismatch(link, file->elf);
    if (!reason && link->kind == DEBUG_SEPARATE && !cursor_left(&link->build_id) &&
        crc_of_file(file->fd) != link->crc)
        return "it is from another build (its checksum differs)";
    return reason;
}

/* Does nothing once the file is found. */
PRINTF_LIKE(2) static void try_path(struct hunt *hunt, const char *format, ...)
{
    if (hunt->file->path)
        return;
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    const struct debug_search *search = hunt->search;
    int fd = length < PATH_MAX ? open_regular(search->root, path + strspn(path, "/")) : -1;
    if (fd < 0)
        return;
    *hunt->file = (struct debug_file){xstrdup(path), fd, elf_open(fd)};
    const char *reason = mismatch_of_file(hunt->link, hunt->file);
    if (reason && *reason && !hunt->refusal)
        hunt->refusal = xasprintf("%s was refused: %s", path, reason);
    if (reason)
        debug_file_deinit(hunt->file);
}

static void try_directory(struct hunt *hunt, const char *directory)
{
    const char *name = hunt->link->name, *binary = basename(hunt->search->binary_path);
    try_path(hunt, "%s/%s", directory, hunt->by_id);
    if (hunt->link->kind == DEBUG_SPLIT)
        try_path(hunt, "%s/%s.dwp", directory, binary);
    try_path(hunt, "%s/%s", directory, name);
    if (strchr(name, '/'))
        try_path(hunt, "%s/%s", directory, basename(name));
    if (strncmp(name, DEBUG_ROOT "/", sizeof(DEBUG_ROOT)) == 0)
        try_path(hunt, "%s%s", directory, name + strlen(DEBUG_ROOT));
    if (hunt->link->kind == DEBUG_SEPARATE) {
        try_path(hunt, "%s/%s.debug", directory, binary);
        try_path(hunt, "%s/%s", directory, binary);
    }
}

static void try_usual_places(struct hunt *hunt, const char *owner_path)
{
    const struct debug_link *link = hunt->link;
    const char *name = link->name, *binary = hunt->search->binary_path;
    const char *beside = link->kind == DEBUG_SHARED ? owner_path : binary;
    int directory_size = (int)(basename(beside) - beside);
    if (*hunt->by_id)
        try_path(hunt, DEBUG_ROOT "/%s", hunt->by_id);
    if (link->kind == DEBUG_SPLIT) {
        try_path(hunt, "%s.dwp", binary);
        try_path(hunt, "%s/%s", link->directory, name);
    }
    if (!*name)
        return;
    try_path(hunt, "%.*s%s", *name == '/' ? 0 : directory_size, beside, name);
    if (strchr(name, '/'))
        try_path(hunt, "%.*s%s", directory_size, beside, basename(name));
    if (link->kind == DEBUG_SEPARATE) {
        try_path(hunt, "%.*s.debug/%s", directory_size, beside, name);
        try_path(hunt, DEBUG_ROOT "%.*s%s", directory_size, beside, name);
    }
}

bool debug_link_follow(struct debug_search *search, const struct debug_link *link,
                       const char *owner_path, struct debug_file *file)
{
    struct hunt hunt = {search, link, file, NULL, ""};
    size_t id_size = cursor_left(&link->build_id);
    if (id_size >= 2 && id_size <= MAX_BUILD_ID) {
        char hex[2 * MAX_BUILD_ID + 1] = "";
        base16_encode_update(hex, id_size, link->build_id.at);
        (void)snprintf(hunt.by_id, sizeof(hunt.by_id), ".build-id/%.2s/%s.debug", hex, hex + 2);
    }
    for (char *const *directory = search->directories; directory && *directory; directory++)
        try_directory(&hunt, *directory);
    try_usual_places(&hunt, owner_path);
    if (!file->path && !search->refusal)
        search->refusal = TAKE(hunt.refusal);
    free(hunt.refusal);
    return file->path;
}

struct reporter {
    struct debug_search search;
    debug_file_fn *found;
    void *context;
};

static bool find_and_report(struct reporter *reporter, const struct debug_link *link,
                            const char *owner_path, struct debug_file *file)
{
    debug_file_deinit(file);
    if (!debug_link_follow(&reporter->search, link, owner_path, file))
        return false;
    /* Only the mapping is read from here on. */
    elf_cntl(file->elf, ELF_C_FDDONE);
    reporter->found(reporter->context, file->path, take_fd(&file->fd));
    return true;
}

char *debug_files_find(int root, const char *path, int fd, debug_file_fn *found, void *context)
{
    struct reporter reporter = {{.root = root, .binary_path = path}, found, context};
    AUTO(elf_close) Elf *binary = elf_open(fd);
    if (!binary)
        return NULL;
    AUTO(debug_file_deinit) struct debug_file separate = {0};
    AUTO(debug_file_deinit) struct debug_file latest = {0};
    struct debug_link link;
    if (debug_link_separate(binary, &link))
        find_and_report(&reporter, &link, path, &separate);
    Elf *dwarf = separate.elf ?: binary;
    if (debug_link_shared(dwarf, &link))
        find_and_report(&reporter, &link, separate.path ?: path, &latest);
    AUTO(unit_roots_deinit) struct unit_roots skeletons = {.elf = dwarf};
    while (debug_link_split(&skeletons, &link)) {
        if (find_and_report(&reporter, &link, path, &latest) &&
            has_section(latest.elf, ".debug_cu_index"))
            break;
    }
    return reporter.search.refusal;
}
