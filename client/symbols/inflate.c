#include "client/symbols/inflate.h"

#include "common/packed_section.h"

#include <libdeflate.h>
#include <lzma.h>

#define MAX_XZ_MEMORY (256 * MIB)
#define WORTH_A_THREAD MIB

struct job {
    struct packed_section section;
    struct cursor bytes;
    void *buffer;
    GThread *thread;
};

/* libdeflate is faster than zlib, which is all that the agent carries. */
static struct cursor read_deflated(struct packed_section section, void **buffer)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    *buffer = g_try_malloc(section.size);
    bool done =
        inflater && *buffer &&
        libdeflate_zlib_decompress(inflater, section.stored.at, cursor_left(&section.stored),
                                   *buffer, section.size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return cursor_over(*buffer, done ? section.size : 0);
}

static void *run(void *context)
{
    struct job *job = context;
    job->bytes = job->section.method == ELFCOMPRESS_ZLIB
                     ? read_deflated(job->section, &job->buffer)
                     : packed_section_read(job->section, SIZE_MAX, &job->buffer);
    return NULL;
}

static struct cursor finish(struct job *job, GPtrArray *buffers)
{
    if (job->thread)
        g_thread_join(job->thread);
    else
        run(job);
    if (job->buffer)
        g_ptr_array_add(buffers, job->buffer);
    return job->bytes;
}

struct cursor inflate_section(Elf *elf, const char *name, GPtrArray *buffers)
{
    struct job job = {.section = packed_section_find(elf, name)};
    return finish(&job, buffers);
}

void inflate_dwarf(Elf *elf, bool split, struct dw_file *file, GPtrArray *buffers)
{
    struct job jobs[SECTION_COUNT];
    for (enum dw_section i = 0; i < SECTION_COUNT; i++) {
        jobs[i] = (struct job){.section = packed_section_find(elf, dw_section_name(i, split).text)};
        if (jobs[i].section.method && jobs[i].section.size >= WORTH_A_THREAD)
            jobs[i].thread = g_thread_try_new("inflate", run, &jobs[i], NULL);
    }
    for (enum dw_section i = SECTION_COUNT; i-- > 0;)
        file->sections[i] = finish(&jobs[i], buffers);
}

Elf *inflate_debugdata(Elf *elf, GPtrArray *buffers)
{
    struct cursor packed = elf_section_bytes(elf, ".gnu_debugdata");
    lzma_stream stream = {.next_in = packed.at, .avail_in = cursor_left(&packed)};
    if (!stream.avail_in)
        return NULL;
    VEC(uint8_t) image = {0};
    lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_MEMORY, 0);
    while (status == LZMA_OK && stream.total_out / MAX_INFLATE_RATIO <= cursor_left(&packed)) {
        VEC_RESERVE(&image, stream.total_out + 64 * KIB);
        stream.next_out = image.items + stream.total_out;
        stream.avail_out = image.capacity - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    lzma_end(&stream);
    g_ptr_array_add(buffers, image.items);
    return status == LZMA_STREAM_END ? elf_open_memory(image.items, stream.total_out) : NULL;
}
