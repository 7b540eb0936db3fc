/*
 * Where libdw finds no search table, it reads entries in turn and keeps them all. That is so if
 * .eh_frame_hdr is missing (gcc -static), or comes second among the sections (gold), and always
 * for .debug_frame, which it opens only with every other debug section. So it is given an image:
 * the binary without its sections, or else made-up headers, a search table and the entries.
 */
#include "agentd/unwind/cfi_source.h"

#include "common/packed_section.h"
#include "common/vec.h"

#include <dwarf.h>
#include <sys/mman.h>

#define DEBUG_FRAME_LIMIT (4 * MIB)
#define USES_PER_HANDLE 128
#define FDE_LIMIT (512 * KIB)
/* An FDE and its row in the search table take about this many times the row's size. */
#define BYTES_PER_TABLE_BYTE 8

struct __attribute__((packed)) image_head {
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    uint8_t version, frames_encoding, count_encoding, row_encoding;
    uint64_t frames;
    uint32_t count;
};

struct row {
    uint32_t start, entry; /* addresses */
};

typedef VEC(struct row) row_list;

static int compare_rows(const void *a, const void *b)
{
    uint32_t left = ((const struct row *)a)->start, right = ((const struct row *)b)->start;
    return (left > right) - (left < right);
}

/* Lists the FDEs of a section that is loaded at `address`. */
static row_list list_entries(struct cursor section, uint64_t address, bool eh_frame)
{
    row_list rows = {0};
    const uint8_t *first = section.at;
    while (cursor_left(&section) && rows.count < FDE_LIMIT) {
        uint64_t at = address + (uint64_t)(section.at - first);
        struct cursor entry = cursor_split(&section, cursor_u32(&section));
        bool is_cie = cursor_u32(&entry) == (eh_frame ? 0 : DW_CIE_ID_32);
        /* Compilers give .eh_frame a 4-byte distance here. libdw checks the range again. */
        uint64_t start =
            eh_frame ? at + 8 + (uint64_t)(int32_t)cursor_u32(&entry) : cursor_u64(&entry);
        if (!is_cie && !entry.failed && start && (start | at) <= UINT32_MAX)
            VEC_PUSH(&rows, (struct row){(uint32_t)start, (uint32_t)at});
    }
    if (rows.count)
        qsort(rows.items, rows.count, sizeof(*rows.items), compare_rows);
    return rows;
}

/* The two formats differ in how they mark a CIE, and in how an FDE points to its own. */
static void convert_debug_frame(uint8_t *bytes, size_t size)
{
    for (struct cursor section = cursor_over(bytes, size); cursor_left(&section);) {
        struct cursor entry = cursor_split(&section, cursor_u32(&section));
        if (cursor_left(&entry) < sizeof(uint32_t))
            continue;
        uint32_t at = (uint32_t)(entry.at - bytes), cie = cursor_u32(&entry);
        cie = cie == DW_CIE_ID_32 ? 0 : at - cie;
        memcpy(bytes + at, &cie, sizeof(cie));
    }
}

/*
 * Makes the image, with room for the entries at `skip` bytes after a page boundary, and returns
 * that boundary or NULL.
 */
static uint8_t *create_image(struct cfi_source *source, Elf *elf, struct cursor entries,
                             uint64_t address, size_t skip, bool eh_frame)
{
    GElf_Ehdr original;
    row_list rows = list_entries(entries, address, eh_frame);
    AUTO_FREE struct row *items = rows.items;
    if (!rows.count || !gelf_getehdr(elf, &original))
        return NULL;
    size_t rows_size = rows.count * sizeof(*items);
    size_t head_size = roundup(sizeof(struct image_head) + rows_size, (size_t)getpagesize());
    size_t size = head_size + skip + cursor_left(&entries);
    uint8_t *image = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (image == MAP_FAILED)
        return NULL;
    size_t table_at = offsetof(struct image_head, version);
    struct image_head head = {
        .file = {.e_type = ET_DYN,
                 .e_machine = original.e_machine,
                 .e_version = EV_CURRENT,
                 .e_phoff = sizeof(Elf64_Ehdr),
                 .e_phentsize = sizeof(Elf64_Phdr),
                 .e_phnum = 1},
        .segment = {.p_type = PT_GNU_EH_FRAME,
                    .p_offset = table_at,
                    .p_vaddr = address - (head_size + skip - table_at),
                    .p_filesz = head_size - table_at},
        .version = 1,
        .frames_encoding = DW_EH_PE_udata8,
        .count_encoding = DW_EH_PE_udata4,
        .row_encoding = DW_EH_PE_udata4,
        .frames = address,
        .count = (uint32_t)rows.count,
    };
    memcpy(head.file.e_ident, original.e_ident, EI_NIDENT);
    head.file.e_ident[EI_CLASS] = ELFCLASS64;
    memcpy(mempcpy(image, &head, sizeof(head)), items, rows_size);
    *source = (struct cfi_source){.image = image, .image_size = size, .private_size = size};
    return image + head_size;
}

static void open_image(struct cfi_source *source)
{
    source->elf = elf_open_memory(source->image, source->image_size);
}

/* The size of .eh_frame_hdr, or 0 unless it has the kind of search table that linkers write. */
static size_t search_table_size(Elf *elf)
{
    GElf_Phdr segment;
    size_t index = 0;
    if (!elf_next_segment(elf, PT_GNU_EH_FRAME, &index, &segment))
        return 0;
    struct cursor table = elf_bytes(elf, segment.p_offset, segment.p_filesz);
    size_t size = cursor_left(&table);
    const uint8_t *encodings = cursor_take(&table, 4);
    bool usable = encodings && encodings[2] == DW_EH_PE_udata4 &&
                  encodings[3] == (DW_EH_PE_datarel | DW_EH_PE_sdata4) && size > 12;
    return usable ? size : 0;
}

static void map_without_sections(struct cfi_source *source, Elf *elf, int fd)
{
    size_t size = 0, page = (size_t)getpagesize();
    elf_rawfile(elf, &size);
    void *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (image == MAP_FAILED)
        return;
    *source = (struct cfi_source){.image = image, .image_size = size, .private_size = page};
    if (mprotect(image, page, PROT_READ | PROT_WRITE) < 0)
        return;
    Elf32_Ehdr *narrow = image;
    Elf64_Ehdr *wide = image;
    if (gelf_getclass(elf) == ELFCLASS32)
        narrow->e_shoff = narrow->e_shnum = narrow->e_shstrndx = 0;
    else
        wide->e_shoff = wide->e_shnum = wide->e_shstrndx = 0;
    open_image(source);
}

void cfi_source_init_eh_frame(struct cfi_source *source, Elf *elf, int fd)
{
    size_t table_size = search_table_size(elf);
    if (table_size) {
        map_without_sections(source, elf, fd);
        source->size = table_size * BYTES_PER_TABLE_BYTE;
        return;
    }
    GElf_Shdr header;
    if (!elf_section(elf, ".eh_frame", &header))
        return;
    struct cursor entries = elf_section_stored(elf, &header);
    size_t skip = header.sh_offset % (size_t)getpagesize(), size = skip + cursor_left(&entries);
    uint8_t *room = create_image(source, elf, entries, header.sh_addr, skip, true);
    if (!room || mmap(room, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd,
                      (off_t)(header.sh_offset - skip)) == MAP_FAILED)
        return;
    source->size = size;
    source->private_size -= size;
    open_image(source);
}

void cfi_source_init_debug_frame(struct cfi_source *source, int fd)
{
    /* An Elf of its own, which takes the pages that were read with it when it closes. */
    AUTO(elf_close) Elf *elf = elf_open(fd);
    if (gelf_getclass(elf) != ELFCLASS64)
        return;
    AUTO_FREE void *inflated = NULL;
    struct cursor entries =
        packed_section_read(packed_section_find(elf, ".debug_frame"), DEBUG_FRAME_LIMIT, &inflated);
    size_t size = cursor_left(&entries);
    uint8_t *room =
        size <= DEBUG_FRAME_LIMIT ? create_image(source, elf, entries, 0, 0, false) : NULL;
    if (!room)
        return;
    convert_debug_frame(memcpy(room, entries.at, size), size);
    open_image(source);
}

/*
 * libdw keeps each FDE that it has read in a tree, which only grows, and is soon slower to search
 * than the file's own table. So the handle is replaced every so often.
 */
Dwarf_CFI *cfi_source_use(struct cfi_source *source)
{
    if (source->elf && source->uses++ % USES_PER_HANDLE == 0) {
        dwarf_cfi_end(source->cfi);
        source->cfi = dwarf_getcfi_elf(source->elf);
    }
    return source->cfi;
}

void cfi_source_release_pages(struct cfi_source *source)
{
    if (source->image_size > source->private_size)
        madvise(source->image + source->private_size, source->image_size - source->private_size,
                MADV_DONTNEED);
}

void cfi_source_deinit(struct cfi_source *source)
{
    dwarf_cfi_end(source->cfi);
    elf_close(&source->elf);
    if (source->image)
        munmap(source->image, source->image_size);
    *source = (struct cfi_source){0};
}
