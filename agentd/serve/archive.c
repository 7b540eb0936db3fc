#include "agentd/serve/archive.h"

#include "agentd/space/mapped_file.h"
#include "common/debug_files.h"
#include "common/identity.h"
#include "common/io.h"
#include "common/map.h"

#include <fcntl.h>
#include <zstd.h>

/* Files that wait for a slow link. Past this, the oldest is given up. */
#define MOST_OPEN 1024
#define MOST_FETCHES 1024
#define CHUNK_LEVEL 1

struct file {
    uint32_t number;
    int fd; /* until it moves to the archive's `open` */
    uint64_t size;
    struct digest digest;
    const char *problem;
};

/* A binary's files: itself first, then its debug files. */
struct dossier {
    struct job job;
    struct archive *archive;
    uint32_t number;
    VEC(struct file) files; /* the worker's until it is identified */
    char *path, *refusal;
    struct stat status;
    int process_root;
    bool searchable, identified, forgotten;
};

struct archive {
    struct archive_setup setup;
    int identities, root;
    struct map dossiers; /* by the binary's number */
    struct map open;     /* a File's number to its descriptor */
    uint32_t last_number, oldest_open;
    size_t identifying, fetches;
    ZSTD_CCtx *zstd; /* the worker's */
};

struct archive *archive_create(const struct archive_setup *setup)
{
    struct archive *archive = NEW(struct archive);
    archive->setup = *setup;
    archive->identities = identity_open_table(setup->directory);
    archive->root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return archive;
}

static void identify_file(const struct archive *archive, struct file *file)
{
    struct stat status;
    struct error *error = identity_of(archive->identities, file->fd, &file->digest);
    if (error || fstat(file->fd, &status) < 0)
        file->problem = "it could not be read";
    else
        file->size = (uint64_t)status.st_size;
    error_destroy(error);
}

static void add_debug_file(void *context, const char *path, int fd)
{
    struct dossier *dossier = context;
    struct file file = {.fd = fd};
    identify_file(dossier->archive, &file);
    if (file.problem)
        close(fd);
    else
        VEC_PUSH(&dossier->files, file);
}

static bool same_directory(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static void identify(struct job *job)
{
    struct dossier *dossier = (struct dossier *)job;
    const struct archive *archive = dossier->archive;
    struct file *file = dossier->files.items;
    int fd = file->fd;
    identify_file(archive, file);
    if (!file_unchanged(fd, &dossier->status))
        file->problem = "it was overwritten before it could be archived";
    if (file->problem || !dossier->searchable)
        return;
    /* Its root can be the agent's own directory and still have other mounts beneath it. */
    if (dossier->process_root >= 0)
        dossier->refusal =
            debug_files_find(dossier->process_root, dossier->path, fd, add_debug_file, dossier);
    if (dossier->files.count == 1 && !dossier->refusal &&
        !same_directory(dossier->process_root, archive->root))
        dossier->refusal =
            debug_files_find(archive->root, dossier->path, fd, add_debug_file, dossier);
}

static void state(const struct dossier *dossier)
{
    VEC_FOREACH(file, &dossier->files) {
        Pb__File message = PB__FILE__INIT;
        message.number = file->number;
        message.serves = file == dossier->files.items ? 0 : dossier->number;
        if (file->problem) {
            message.problem = (char *)file->problem;
        } else {
            message.sha256 = (ProtobufCBinaryData){DIGEST_SIZE, file->digest.bytes};
            message.size = file->size;
            message.modified_unix_s = (uint64_t)dossier->status.st_mtime;
        }
        outbox_add_file(dossier->archive->setup.outbox, &message);
    }
}

static void dossier_destroy(struct dossier *dossier)
{
    VEC_DEINIT(&dossier->files);
    free(dossier->path);
    free(dossier);
}

void archive_release(struct archive *archive, uint32_t number)
{
    const struct map_slot *slot = map_find(&archive->open, number);
    if (slot) {
        close((int)slot->number);
        map_remove(&archive->open, number);
    }
}

static void finish_identifying(struct job *job)
{
    struct dossier *dossier = (struct dossier *)job;
    struct archive *archive = dossier->archive;
    close_fd(&dossier->process_root);
    if (dossier->refusal)
        outbox_add_notice(archive->setup.outbox, dossier->refusal);
    free(TAKE(dossier->refusal));
    VEC_FOREACH(file, &dossier->files) {
        if (!file->number)
            file->number = ++archive->last_number;
        if (file->problem)
            close_fd(&file->fd);
        else
            map_put(&archive->open, file->number)->number = (uint64_t)take_fd(&file->fd);
    }
    while (archive->open.count > MOST_OPEN)
        archive_release(archive, archive->oldest_open++);
    state(dossier);
    dossier->identified = true;
    if (dossier->forgotten)
        dossier_destroy(dossier);
    archive->identifying--;
    archive->setup.identified(archive->setup.context);
}

static struct dossier *dossier_create(struct archive *archive, const struct binary *binary,
                                      uint32_t tid)
{
    struct dossier *dossier = NEW(struct dossier);
    *dossier = (struct dossier){.job = {identify, finish_identifying, NULL},
                                .archive = archive,
                                .number = ++archive->last_number,
                                .path = xstrdup(binary->path),
                                .status = binary->status,
                                .process_root = -1,
                                .searchable = binary->kind == PB__MODULE_KIND__MODULE_KIND_ELF};
    struct file file = {.number = dossier->number, .fd = fcntl(binary->fd, F_DUPFD_CLOEXEC, 0)};
    if (file.fd < 0)
        file.problem = binary->problem ? binary->problem : "the agent ran out of descriptors";
    VEC_PUSH(&dossier->files, file);
    dossier->identified = file.fd < 0;
    if (!dossier->identified) {
        AUTO_FREE char *root = xasprintf("/proc/%u/root", tid);
        dossier->process_root = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return dossier;
}

uint32_t archive_announce(struct archive *archive, struct binary *binary, uint32_t tid)
{
    if (binary->fd < 0 && !binary->problem)
        return 0;
    struct map_slot *slot = map_put(&archive->dossiers, binary->number);
    struct dossier *dossier = slot->pointer;
    if (!dossier) {
        dossier = slot->pointer = dossier_create(archive, binary, tid);
        if (!dossier->identified) {
            archive->identifying++;
            worker_submit(archive->setup.worker, &dossier->job);
        }
    }
    if (dossier->identified)
        state(dossier);
    return dossier->number;
}

void archive_forget(struct archive *archive, const struct binary *binary)
{
    struct dossier *dossier = map_pointer(&archive->dossiers, binary->number);
    if (!dossier)
        return;
    map_remove(&archive->dossiers, binary->number);
    dossier->forgotten = true;
    if (dossier->identified)
        dossier_destroy(dossier);
}

bool archive_is_identifying(const struct archive *archive)
{
    return archive->identifying;
}

struct reading {
    struct job job;
    struct archive *archive;
    int fd;
    Pb__Fetch fetch;
    Pb__Chunk chunk;
};

static void read_chunk(struct job *job)
{
    struct reading *reading = (struct reading *)job;
    struct archive *archive = reading->archive;
    size_t size = reading->fetch.size, room = ZSTD_compressBound(size);
    AUTO_FREE uint8_t *plain = xrealloc(NULL, 1, size);
    if (!archive->zstd)
        archive->zstd = ZSTD_createCCtx();
    if (!archive->zstd || !read_all_at(reading->fd, plain, size, reading->fetch.offset))
        return;
    reading->chunk.zstd.data = xrealloc(NULL, 1, room);
    size_t packed =
        ZSTD_compressCCtx(archive->zstd, reading->chunk.zstd.data, room, plain, size, CHUNK_LEVEL);
    reading->chunk.zstd.len = ZSTD_isError(packed) ? 0 : packed;
}

static void send_chunk(struct job *job)
{
    struct reading *reading = (struct reading *)job;
    wire_put(reading->archive->setup.link, MESSAGE(CHUNK, .chunk = &reading->chunk));
    reading->archive->fetches--;
    close_fd(&reading->fd);
    free(reading->chunk.zstd.data);
    free(reading);
}

struct error *archive_fetch(struct archive *archive, const Pb__Fetch *fetch)
{
    if (fetch->size > FETCH_LIMIT || archive->fetches >= MOST_FETCHES)
        return error_new("the client asked for too much at once");
    const struct map_slot *slot = map_find(&archive->open, fetch->file);
    struct reading *reading = NEW(struct reading);
    *reading = (struct reading){.job = {read_chunk, send_chunk, NULL},
                                .archive = archive,
                                .fd = slot ? fcntl((int)slot->number, F_DUPFD_CLOEXEC, 0) : -1,
                                .fetch = *fetch,
                                .chunk = PB__CHUNK__INIT};
    reading->chunk.file = fetch->file;
    archive->fetches++;
    worker_submit(archive->setup.worker, &reading->job);
    return NULL;
}
