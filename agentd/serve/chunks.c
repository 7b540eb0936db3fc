#include "agentd/serve/chunks.h"

#include "agentd/spool/vault.h"
#include "common/identity.h"
#include "common/io.h"

#include <zstd.h>

#define MOST_FETCHES 1024
#define CHUNK_LEVEL 1

struct chunks {
    struct worker *worker;
    struct evbuffer *link;
    unsigned generation;
    size_t fetches;

    /* The worker's. A spool's file stays open between its ranges, since it may be dropped. */
    ZSTD_CCtx *zstd;
    int directory, spooled;
    struct digest spooled_digest;
};

struct reading {
    struct job job;
    struct chunks *chunks;
    unsigned generation;
    int fd, spool_directory;
    struct digest digest;
    uint64_t offset;
    size_t size;
    Pb__Chunk chunk;
};

struct chunks *chunks_create(struct worker *worker, int directory, struct evbuffer *link)
{
    struct chunks *chunks = NEW(struct chunks);
    *chunks =
        (struct chunks){.worker = worker, .link = link, .directory = directory, .spooled = -1};
    return chunks;
}

static int file_for(struct chunks *chunks, const struct reading *reading)
{
    if (reading->fd >= 0 || reading->spool_directory < 0)
        return reading->fd;
    if (!digest_equal(&chunks->spooled_digest, &reading->digest)) {
        AUTO_CLOSE int identities = identity_open_table(chunks->directory);
        close_fd(&chunks->spooled);
        chunks->spooled = vault_open(reading->spool_directory, identities, &reading->digest);
        chunks->spooled_digest = reading->digest;
    }
    return chunks->spooled;
}

static void read_chunk(struct job *job)
{
    struct reading *reading = (struct reading *)job;
    struct chunks *chunks = reading->chunks;
    size_t size = reading->size, room = ZSTD_compressBound(size);
    AUTO_FREE uint8_t *plain = xrealloc(NULL, 1, size);
    if (!chunks->zstd)
        chunks->zstd = ZSTD_createCCtx();
    if (!chunks->zstd || !read_all_at(file_for(chunks, reading), plain, size, reading->offset))
        return;
    reading->chunk.zstd.data = xrealloc(NULL, 1, room);
    size_t packed =
        ZSTD_compressCCtx(chunks->zstd, reading->chunk.zstd.data, room, plain, size, CHUNK_LEVEL);
    reading->chunk.zstd.len = ZSTD_isError(packed) ? 0 : packed;
}

static void send_chunk(struct job *job)
{
    struct reading *reading = (struct reading *)job;
    struct chunks *chunks = reading->chunks;
    if (reading->generation == chunks->generation)
        wire_put(chunks->link, MESSAGE(CHUNK, .chunk = &reading->chunk));
    chunks->fetches--;
    close_fd(&reading->fd);
    free(reading->chunk.zstd.data);
    free(reading);
}

struct error *chunks_answer(struct chunks *chunks, const Pb__Fetch *fetch, int fd,
                            int spool_directory)
{
    if (fetch->size > FETCH_LIMIT || chunks->fetches >= MOST_FETCHES) {
        close_fd(&fd);
        return error_new("the client asked for too much at once");
    }
    struct reading *reading = NEW(struct reading);
    *reading = (struct reading){.job = {read_chunk, send_chunk, NULL},
                                .chunks = chunks,
                                .generation = chunks->generation,
                                .fd = fd,
                                .spool_directory = spool_directory,
                                .offset = fetch->offset,
                                .size = fetch->size,
                                .chunk = PB__CHUNK__INIT};
    if (fetch->sha256.len == DIGEST_SIZE)
        memcpy(reading->digest.bytes, fetch->sha256.data, DIGEST_SIZE);
    reading->chunk.file = fetch->file;
    chunks->fetches++;
    worker_submit(chunks->worker, &reading->job);
    return NULL;
}

void chunks_cancel(struct chunks *chunks)
{
    chunks->generation++;
}
