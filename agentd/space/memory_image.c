#include "agentd/space/memory_image.h"

#include "agentd/host/scratch.h"
#include "common/io.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>

#define MOST_SEGMENTS 64
#define LARGEST_SEGMENT (256 * MIB)

static int open_memory(uint32_t tid)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/mem", tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    return lseek(fd, (off_t)offset, SEEK_SET) >= 0 && write_all(fd, bytes, size);
}

static bool copy(int memory, uint64_t address, uint64_t size, int image, uint64_t offset)
{
    uint8_t block[64 * KIB];
    for (uint64_t done = 0; done < size; done += sizeof(block)) {
        size_t part = MIN(size - done, sizeof(block));
        if (!read_all_at(memory, block, part, address + done) ||
            !write_at(image, block, part, offset + done))
            return false;
    }
    return true;
}

int memory_image_of_vdso(uint32_t tid, const struct region *region, int scratch)
{
    AUTO_CLOSE int image = scratch_file(scratch);
    uint64_t size = region->end - region->start;
    /* Every 64-bit process has the same one, and the agent's own needs no permission. */
    if (region->start > UINT32_MAX) {
        const void *own = (const void *)getauxval(AT_SYSINFO_EHDR);
        return own && write_all(image, own, size) ? take_fd(&image) : -1;
    }
    AUTO_CLOSE int memory = open_memory(tid);
    return copy(memory, region->start, size, image, 0) ? take_fd(&image) : -1;
}

struct header_search {
    const struct region *code;
    uint64_t address;
};

static void find_header(void *context, const struct region *region)
{
    struct header_search *search = context;
    if (region->inode == search->code->inode && region->device == search->code->device &&
        region->offset == 0 && region->start <= search->code->start)
        search->address = region->start;
}

/* The loader has added the load address to some of these; a file has them without it. */
static bool copy_dynamic(int memory, const Elf64_Phdr *segment, uint64_t bias, int image)
{
    Elf64_Dyn entries[256];
    size_t count = MIN(segment->p_filesz / sizeof(*entries), COUNT_OF(entries));
    if (!read_all_at(memory, entries, count * sizeof(*entries), bias + segment->p_vaddr))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].d_tag == DT_DEBUG)
            entries[i].d_un.d_val = 0;
        else if (bias && entries[i].d_un.d_ptr >= bias)
            entries[i].d_un.d_ptr -= bias;
    }
    return write_at(image, entries, count * sizeof(*entries), segment->p_offset);
}

static bool copy_segments(int memory, uint64_t base, const Elf64_Ehdr *header, int image)
{
    Elf64_Phdr segments[MOST_SEGMENTS];
    if (!read_all_at(memory, segments, header->e_phnum * sizeof(*segments), base + header->e_phoff))
        return false;
    uint64_t bias = base;
    for (size_t i = 0; i < header->e_phnum; i++) {
        if (segments[i].p_type == PT_LOAD && segments[i].p_offset == 0)
            bias = base - segments[i].p_vaddr;
    }
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
        if (segment->p_filesz > LARGEST_SEGMENT || segment->p_offset > 4 * LARGEST_SEGMENT)
            return false;
        if (segment->p_type == PT_DYNAMIC && !copy_dynamic(memory, segment, bias, image))
            return false;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) &&
            !copy(memory, bias + segment->p_vaddr, segment->p_filesz, image, segment->p_offset))
            return false;
    }
    return true;
}

int memory_image_of_file(uint32_t tid, const struct region *region, int scratch)
{
    struct header_search search = {.code = region};
    procfs_each_region(tid, find_header, &search);
    AUTO_CLOSE int memory = search.address ? open_memory(tid) : -1;
    Elf64_Ehdr header;
    if (memory < 0 || !read_all_at(memory, &header, sizeof(header), search.address) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > MOST_SEGMENTS)
        return -1;
    AUTO_CLOSE int image = scratch_file(scratch);
    if (!copy_segments(memory, search.address, &header, image))
        return -1;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0; /* sections are never mapped */
    return write_at(image, &header, sizeof(header), 0) ? take_fd(&image) : -1;
}
