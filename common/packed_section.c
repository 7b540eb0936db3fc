#include "common/packed_section.h"

#include <endian.h>
#include <zlib.h>
#include <zstd.h>

static struct packed_section describe(Elf *elf, Elf_Scn *section, const GElf_Shdr *header,
                                      bool old_form)
{
    struct cursor stored = elf_section_stored(elf, header);
    GElf_Chdr compression;
    if (old_form) {
        cursor_take(&stored, strlen("ZLIB"));
        uint64_t size = cursor_u64(&stored);
        return (struct packed_section){stored, ELFCOMPRESS_ZLIB, be64toh(size)};
    }
    if (!(header->sh_flags & SHF_COMPRESSED))
        return (struct packed_section){stored, 0, cursor_left(&stored)};
    if (!gelf_getchdr(section, &compression) || !compression.ch_type)
        return (struct packed_section){0};
    cursor_take(&stored, gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT));
    return (struct packed_section){stored, compression.ch_type, compression.ch_size};
}

struct packed_section packed_section_find(Elf *elf, const char *name)
{
    struct packed_section found = {0};
    GElf_Shdr header;
    const char *its_name;
    for (Elf_Scn *section = NULL; (section = elf_next_section(elf, section, &header, &its_name));) {
        bool old_form = strncmp(its_name, ".z", 2) == 0 && strcmp(its_name + 2, name + 1) == 0;
        if (old_form || strcmp(its_name, name) == 0)
            found = describe(elf, section, &header, old_form);
    }
    bool is_possible = found.size / MAX_INFLATE_RATIO <= cursor_left(&found.stored);
    return is_possible ? found : (struct packed_section){0};
}

static bool inflate_into(void *buffer, struct packed_section section)
{
    size_t stored = cursor_left(&section.stored);
    if (section.method == COMPRESS_ZSTD)
        return ZSTD_decompress(buffer, section.size, section.stored.at, stored) == section.size;
    uLongf size = section.size;
    return section.method == ELFCOMPRESS_ZLIB &&
           uncompress(buffer, &size, section.stored.at, stored) == Z_OK && size == section.size;
}

struct cursor packed_section_read(struct packed_section section, size_t limit, void **buffer)
{
    *buffer = section.method && section.size && section.size <= limit ? malloc(section.size) : NULL;
    if (!section.method)
        return section.stored;
    return cursor_over(*buffer, *buffer && inflate_into(*buffer, section) ? section.size : 0);
}
