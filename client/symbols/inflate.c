#include "client/symbols/inflate.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>

#define COMPRESS_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
/* The most that zlib can reach. Debug data is nowhere near it in any format. */
#define MAX_RATIO 1032
#define MAX_XZ_MEMORY (256 * MIB)
#define WORTH_A_THREAD MIB

struct job {
    struct cursor bytes; /* as stored, and then as inflated */
    uint32_t method;     /* 0 if it is not compressed */
    uint64_t size;
    void *buffer;
    GThread *thread;
};

static struct job plan(Elf *elf, const char *name)
{
    struct job job = {0};
    GElf_Shdr header;
    GElf_Chdr compression;
    g_autofree char *old_name = g_strconcat(".z", name + 1, NULL);
    Elf_Scn *section = elf_section(elf, name, &header);
    if (section && !(header.sh_flags & SHF_COMPRESSED)) {
        job.bytes = elf_section_bytes(elf, name, 0);
    } else if (section && gelf_getchdr(section, &compression)) {
        job.bytes = cursor_from(elf_section_stored(elf, &header),
                                gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT));
        job.method = compression.ch_type;
        job.size = compression.ch_size;
    } else if (elf_section(elf, old_name, &header)) {
        job.bytes = cursor_from(elf_section_stored(elf, &header), strlen("ZLIB"));
        job.method = ELFCOMPRESS_ZLIB;
        job.size = GUINT64_FROM_BE(cursor_u64(&job.bytes));
    }
    return job;
}

static bool decompress(const struct job *job)
{
    size_t stored = cursor_left(&job->bytes);
    if (job->method == COMPRESS_ZSTD)
        return ZSTD_decompress(job->buffer, job->size, job->bytes.at, stored) == job->size;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool done = inflater && job->method == ELFCOMPRESS_ZLIB &&
                libdeflate_zlib_decompress(inflater, job->bytes.at, stored, job->buffer, job->size,
                                           NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return done;
}

static void *run(void *context)
{
    struct job *job = context;
    if (!job->method)
        return NULL;
    if (job->size / MAX_RATIO <= cursor_left(&job->bytes))
        job->buffer = g_try_malloc(job->size);
    job->bytes = cursor_over(job->buffer, job->buffer && decompress(job) ? job->size : 0);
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
    struct job job = plan(elf, name);
    return finish(&job, buffers);
}

void inflate_dwarf(Elf *elf, bool split, struct dw_file *file, GPtrArray *buffers)
{
    struct job jobs[SECTION_COUNT];
    for (enum dw_section i = 0; i < SECTION_COUNT; i++) {
        jobs[i] = plan(elf, dw_section_name(i, split).text);
        if (jobs[i].size >= WORTH_A_THREAD)
            jobs[i].thread = g_thread_try_new("inflate", run, &jobs[i], NULL);
    }
    for (enum dw_section i = SECTION_COUNT; i-- > 0;)
        file->sections[i] = finish(&jobs[i], buffers);
}

Elf *inflate_debugdata(Elf *elf, GPtrArray *buffers)
{
    struct cursor packed = elf_section_bytes(elf, ".gnu_debugdata", 0);
    lzma_stream stream = {.next_in = packed.at, .avail_in = cursor_left(&packed)};
    if (!stream.avail_in)
        return NULL;
    VEC(uint8_t) image = {0};
    lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_MEMORY, 0);
    while (status == LZMA_OK && stream.total_out / MAX_RATIO <= cursor_left(&packed)) {
        VEC_RESERVE(&image, stream.total_out + 64 * KIB);
        stream.next_out = image.items + stream.total_out;
        stream.avail_out = image.capacity - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    lzma_end(&stream);
    g_ptr_array_add(buffers, image.items);
    return status == LZMA_STREAM_END ? elf_open_memory(image.items, stream.total_out) : NULL;
}
