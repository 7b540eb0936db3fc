#include "common/elf_file.h"

#include <endian.h>
#include <sys/stat.h>

static Elf *if_usable(Elf *elf)
{
    const int order = BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB;
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header) || header.e_ident[EI_DATA] != order)
        elf_close(&elf);
    return elf;
}

Elf *elf_open(int fd)
{
    /* Files in /proc have size 0, and reading one can have effects. */
    struct stat status;
    if (fstat(fd, &status) < 0 || !status.st_size)
        return NULL;
    elf_version(EV_CURRENT);
    return if_usable(elf_begin(fd, ELF_C_READ_MMAP, NULL));
}

Elf *elf_open_memory(void *image, size_t size)
{
    elf_version(EV_CURRENT);
    return if_usable(elf_memory(image, size));
}

void elf_close(Elf **elf)
{
    elf_end(TAKE(*elf));
}

struct cursor elf_bytes(Elf *elf, uint64_t offset, uint64_t size)
{
    size_t file_size = 0;
    const char *image = elf_rawfile(elf, &file_size);
    if (!image || offset > file_size)
        return cursor_over(NULL, 0);
    return cursor_over(image + offset, MIN(size, file_size - offset));
}

bool elf_next_segment(Elf *elf, uint32_t type, size_t *index, GElf_Phdr *segment)
{
    while (*index < PN_XNUM && gelf_getphdr(elf, (int)(*index)++, segment)) {
        if (segment->p_type == type)
            return true;
    }
    return false;
}

struct cursor elf_bytes_at(Elf *elf, uint64_t address)
{
    GElf_Phdr segment;
    for (size_t index = 0; elf_next_segment(elf, PT_LOAD, &index, &segment);) {
        uint64_t into = address - segment.p_vaddr;
        if (into < segment.p_filesz)
            return elf_bytes(elf, segment.p_offset + into, segment.p_filesz - into);
    }
    return cursor_over(NULL, 0);
}

bool elf_offset_to_address(Elf *elf, uint64_t offset, uint64_t *address)
{
    bool found = false;
    GElf_Phdr segment;
    for (size_t index = 0; elf_next_segment(elf, PT_LOAD, &index, &segment);) {
        if (offset - segment.p_offset >= segment.p_filesz)
            continue;
        *address = offset - segment.p_offset + segment.p_vaddr;
        found = true;
        if (segment.p_flags & PF_X)
            break;
    }
    return found;
}

Elf_Scn *elf_next_section(Elf *elf, Elf_Scn *section, GElf_Shdr *header, const char **name)
{
    size_t names;
    section = elf_nextscn(elf, section);
    if (!section || !gelf_getshdr(section, header) || elf_getshdrstrndx(elf, &names) < 0)
        return NULL;
    *name = elf_strptr(elf, names, header->sh_name) ?: "";
    return section;
}

Elf_Scn *elf_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    const char *its_name;
    for (Elf_Scn *section = NULL; (section = elf_next_section(elf, section, header, &its_name));) {
        if (strcmp(its_name, name) == 0)
            return section;
    }
    return NULL;
}

struct cursor elf_section_stored(Elf *elf, const GElf_Shdr *header)
{
    return elf_bytes(elf, header->sh_offset, header->sh_type == SHT_NOBITS ? 0 : header->sh_size);
}

struct cursor elf_section_bytes(Elf *elf, const char *name)
{
    GElf_Shdr header;
    bool is_plain = elf_section(elf, name, &header) && !(header.sh_flags & SHF_COMPRESSED);
    return is_plain ? elf_section_stored(elf, &header) : cursor_over(NULL, 0);
}

bool elf_has_dwarf(Elf *elf)
{
    GElf_Shdr header;
    return (elf_section(elf, ".debug_info", &header) ||
            elf_section(elf, ".zdebug_info", &header)) &&
           header.sh_type != SHT_NOBITS;
}

static struct cursor build_id_among(struct cursor notes, uint64_t alignment)
{
    const uint8_t *start = notes.at;
    size_t mask = alignment == 8 ? 7 : 3;
    while (cursor_left(&notes)) {
        uint32_t owner_size = cursor_u32(&notes), size = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        const char *owner = cursor_take(&notes, owner_size);
        cursor_take(&notes, (size_t)(start - notes.at) & mask);
        struct cursor id = cursor_split(&notes, size);
        if (!notes.failed && type == NT_GNU_BUILD_ID && owner_size == sizeof(ELF_NOTE_GNU) &&
            memcmp(owner, ELF_NOTE_GNU, owner_size) == 0)
            return id;
        cursor_take(&notes, (size_t)(start - notes.at) & mask);
    }
    return cursor_over(NULL, 0);
}

struct cursor elf_build_id(Elf *elf)
{
    /* A debug file's segments can be stale, and a binary can have lost its sections. */
    struct cursor id = elf_section_bytes(elf, ".note.gnu.build-id");
    id = build_id_among(id, 4);
    GElf_Phdr notes;
    for (size_t index = 0; !cursor_left(&id) && elf_next_segment(elf, PT_NOTE, &index, &notes);)
        id = build_id_among(elf_bytes(elf, notes.p_offset, notes.p_filesz), notes.p_align);
    return id;
}

const char *elf_debuglink(Elf *elf, uint32_t *crc)
{
    struct cursor link = elf_section_bytes(elf, ".gnu_debuglink");
    const char *name = cursor_string(&link);
    cursor_take(&link, 3 - strlen(name) % 4);
    *crc = cursor_u32(&link);
    return link.failed ? "" : name;
}
