/*
 * What both ends ask of an ELF file, on top of libelf. Files are hostile: whatever is absent or
 * out of bounds comes back as NULL or as an empty cursor. Cursors point into the file's mapping,
 * and last as long as the Elf. Addresses are the file's own virtual addresses.
 */
#pragma once

#include "common/cursor.h"

#include <gelf.h>

/* Maps the file. NULL unless it is ELF in this machine's byte order. `fd` stays the caller's. */
Elf *elf_open(int fd);
/* The same for an image in memory, which must outlive the Elf. */
Elf *elf_open_memory(void *image, size_t size);
/* For AUTO(elf_close). Accepts a NULL *elf. */
void elf_close(Elf **elf);

/* Up to `size` bytes at a file offset: fewer if the file ends first. */
struct cursor elf_bytes(Elf *elf, uint64_t offset, uint64_t size);
/* From an address to the end of its segment's part of the file. */
struct cursor elf_bytes_at(Elf *elf, uint64_t address);
/* Where a file offset is loaded. An executable segment wins a page that two of them share. */
bool elf_offset_to_address(Elf *elf, uint64_t offset, uint64_t *address);
/* The program header at *index or the next one of that type. It moves *index past it. */
bool elf_next_segment(Elf *elf, uint32_t type, size_t *index, GElf_Phdr *segment);

/* The section after `section` (NULL: the first), with its header and its name. */
Elf_Scn *elf_next_section(Elf *elf, Elf_Scn *section, GElf_Shdr *header, const char **name);
/* Finds a section by name, even one that has no bytes in this file (SHT_NOBITS). */
Elf_Scn *elf_section(Elf *elf, const char *name, GElf_Shdr *header);
/* A section's bytes as they are stored, compressed or not. */
struct cursor elf_section_stored(Elf *elf, const GElf_Shdr *header);
/* The same by name; empty if it is compressed. See packed_section.h for those that may be. */
struct cursor elf_section_bytes(Elf *elf, const char *name);
/* Whether it has the entries of DWARF, in any compression. */
bool elf_has_dwarf(Elf *elf);

struct cursor elf_build_id(Elf *elf);
/* The name in .gnu_debuglink, or "". */
const char *elf_debuglink(Elf *elf, uint32_t *crc);

/* Reads a number of 4 or 8 bytes. */
static inline uint64_t cursor_word(struct cursor *cursor, size_t size)
{
    return size == 8 ? cursor_u64(cursor) : cursor_u32(cursor);
}

/* What is left of `bytes` after `offset` of them; failed if there are not so many. */
static inline struct cursor cursor_from(struct cursor bytes, uint64_t offset)
{
    cursor_take(&bytes, offset);
    return bytes;
}

/* Steps over `size` bytes and returns them as a cursor, which is empty if they are not there. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size)
{
    const void *start = cursor_take(cursor, size);
    return cursor_over(start, start ? size : 0);
}

static inline const char *cursor_string_at(struct cursor bytes, uint64_t offset)
{
    bytes = cursor_from(bytes, offset);
    return cursor_string(&bytes);
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << (shift & 63);
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    const uint8_t *start = cursor->at;
    uint64_t value = cursor_uleb(cursor);
    size_t bits = cursor->failed ? 64 : (size_t)(cursor->at - start) * 7;
    if (bits < 64 && (cursor->at[-1] & 0x40))
        value |= UINT64_MAX << bits;
    return (int64_t)value;
}
