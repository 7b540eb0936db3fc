#include "agentd/serve/archive.h"

#include "agentd/space/mapped_file.h"
#include "common/debug_files.h"
#include "common/identity.h"
#include "common/map.h"

#include <fcntl.h>

/* Files that wait for a slow link. Past this, the oldest is given up. */
#define MOST_OPEN 1024

struct file {
    uint32_t number;
    int fd; /* until it moves to the archive's `open`, or to the vault */
    struct stat status;
    struct digest digest;
    char *path; /* as the agent sees it */
    bool copied;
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
    size_t identifying;
    bool warned;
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
    bool known = fstat(file->fd, &file->status) == 0;
    struct error *error = identity_of(archive->identities, file->fd, &file->digest);
    if (error || !known)
        file->problem = "it could not be read";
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

static void find_files(struct dossier *dossier)
{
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

static void identify(struct job *job)
{
    struct dossier *dossier = (struct dossier *)job;
    const struct archive_setup *setup = &dossier->archive->setup;
    find_files(dossier);
    VEC_FOREACH(file, &dossier->files) {
        if (file->problem || !setup->vault)
            continue;
        const struct digest *serves =
            file == dossier->files.items ? NULL : &dossier->files.items->digest;
        AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", file->fd);
        file->path = realpath(link, NULL);
        file->copied = setup->copies &&
                       vault_copy(setup->vault, file->fd, &file->status, &file->digest, serves);
    }
}

static void note_in_vault(const struct dossier *dossier)
{
    const struct archive_setup *setup = &dossier->archive->setup;
    VEC_FOREACH(file, &dossier->files) {
        if (setup->vault && !file->problem)
            vault_note(setup->vault, &file->digest, file->path, outbox_next(setup->outbox));
    }
}

static void state(const struct dossier *dossier)
{
    note_in_vault(dossier);
    VEC_FOREACH(file, &dossier->files) {
        Pb__File message = PB__FILE__INIT;
        message.number = file->number;
        message.serves = file == dossier->files.items ? 0 : dossier->number;
        if (file->problem) {
            message.problem = (char *)file->problem;
        } else {
            message.sha256 = (ProtobufCBinaryData){DIGEST_SIZE, file->digest.bytes};
            message.size = (uint64_t)file->status.st_size;
            message.modified_unix_s = (uint64_t)dossier->status.st_mtime;
        }
        outbox_add_file(dossier->archive->setup.outbox, &message);
    }
}

static void dossier_destroy(struct dossier *dossier)
{
    VEC_FOREACH(file, &dossier->files)
        free(file->path);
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

static void hold_uncopied(struct archive *archive, const struct dossier *dossier, struct file *file)
{
    vault_hold(archive->setup.vault, &file->digest, take_fd(&file->fd));
    if (archive->warned)
        return;
    archive->warned = true;
    AUTO_FREE char *notice = xasprintf(
        "there was no room to keep a copy of %s%s, and perhaps of other files; one that is deleted "
        "or replaced may lose its names, so make room or raise --max-size",
        file == dossier->files.items ? "" : "the debug file of ", dossier->path);
    outbox_add_notice(archive->setup.outbox, notice);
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
        if (file->problem || file->copied)
            close_fd(&file->fd);
        else if (archive->setup.copies)
            hold_uncopied(archive, dossier, file);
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

/* A flight recorder lets go of files that its window no longer uses. */
static bool has_lapsed(const struct dossier *dossier)
{
    const struct archive_setup *setup = &dossier->archive->setup;
    if (!setup->copies || !dossier->identified)
        return false;
    VEC_FOREACH(file, &dossier->files) {
        if (!file->problem && !vault_has(setup->vault, &file->digest))
            return true;
    }
    return false;
}

uint32_t archive_announce(struct archive *archive, struct binary *binary, uint32_t tid)
{
    if (binary->fd < 0 && !binary->problem)
        return 0;
    struct map_slot *slot = map_put(&archive->dossiers, binary->number);
    struct dossier *dossier = slot->pointer;
    if (dossier && has_lapsed(dossier))
        dossier_destroy(TAKE(dossier));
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

int archive_open(const struct archive *archive, uint32_t number)
{
    const struct map_slot *slot = map_find(&archive->open, number);
    return slot ? fcntl((int)slot->number, F_DUPFD_CLOEXEC, 0) : -1;
}

void archive_note_all(struct archive *archive)
{
    MAP_FOREACH(slot, &archive->dossiers) {
        const struct dossier *dossier = slot->pointer;
        if (dossier->identified)
            note_in_vault(dossier);
    }
}
