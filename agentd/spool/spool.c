#include "agentd/spool/spool.h"

#include "common/vec.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* Where no window needs it, a piece ends at the first segment's end past this size. */
#define PIECE_BYTES (4 * MIB)
/* The part of a file system that is always left free, and the most that this comes to. */
#define RESERVE_ONE_IN 20
#define LARGEST_RESERVE (UINT64_C(1) << 30)
/* The batches that ending a recording can take. */
#define LAST_BATCHES 3
#define MOST_NOTICES 32

struct piece {
    uint64_t first, end; /* sequence numbers */
    uint64_t begin_us, bytes;
};

struct spool {
    struct spool_setup setup;
    int directory, journal;
    Pb__Header *header;
    VEC(struct piece) pieces;
    _Atomic uint64_t batch_bytes, file_bytes;
    uint64_t margin;
    uint64_t most_bytes; /* that its batches have taken */
    enum spool_room room;
    bool cut_window, skipping;
};

struct spool *spool_create(const struct spool_setup *setup)
{
    struct spool *spool = NEW(struct spool);
    *spool = (struct spool){.setup = *setup, .directory = -1, .journal = -1, .margin = 4 * KIB};
    spool->setup.name = xstrdup(setup->name);
    return spool;
}

/* What may still be written to the file system. */
static uint64_t disk_room(int directory)
{
    struct statvfs disk;
    if (fstatvfs(directory, &disk) < 0 || !disk.f_blocks) /* it does not say */
        return UINT64_MAX;
    uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    uint64_t reserve =
        MIN((uint64_t)disk.f_blocks * disk.f_frsize / RESERVE_ONE_IN, LARGEST_RESERVE);
    return available - MIN(available, reserve);
}

static bool write_format(int directory)
{
    AUTO_CLOSE int fd = openat(directory, "format", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 && dprintf(fd, RESULT_FORMAT_PREFIX "%d\n", RESULT_FORMAT_VERSION) > 0;
}

struct error *spool_open(struct spool *spool)
{
    const struct spool_setup *setup = &spool->setup;
    if (spool->directory >= 0)
        return NULL;
    if (mkdirat(setup->parent, setup->name, 0700) < 0)
        return error_errno("cannot create %s", setup->name);
    AUTO_CLOSE int directory =
        openat(setup->parent, setup->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct error *error = NULL;
    if (directory < 0 || mkdirat(directory, "streams", 0700) < 0 ||
        (setup->is_result && !write_format(directory)))
        error = error_errno("cannot write in %s", setup->name);
    else if (disk_room(directory) < 64 * KIB)
        error = error_new("the disk is nearly full, and Sonde leaves its last 5%%, up to 1 GiB");
    if (error) {
        spool_remove(setup->parent, setup->name);
        return error;
    }
    /* systemd-tmpfiles leaves a locked directory alone, however old its files are. */
    flock(directory, LOCK_SH | LOCK_NB);
    spool->directory = take_fd(&directory);
    return NULL;
}

int spool_directory(const struct spool *spool)
{
    return spool->directory;
}

bool spool_is_result(const struct spool *spool)
{
    return spool->setup.is_result;
}

void spool_set_header(struct spool *spool, const Pb__Header *header)
{
    spool->header = message_copy(&header->base);
}

static char *piece_path(uint64_t first)
{
    return xasprintf("streams/%" PRIu64, first);
}

static void drop_oldest(struct spool *spool)
{
    struct piece *oldest = spool->pieces.items;
    AUTO_FREE char *path = piece_path(oldest->first);
    unlinkat(spool->directory, path, 0);
    spool->batch_bytes -= oldest->bytes;
    memmove(oldest, oldest + 1, --spool->pieces.count * sizeof(*oldest));
    if (!spool->pieces.count)
        close_fd(&spool->journal);
}

void spool_drop_before(struct spool *spool, uint64_t sequence)
{
    while (spool->pieces.count && spool->pieces.items->end <= sequence)
        drop_oldest(spool);
}

uint64_t spool_first(const struct spool *spool)
{
    return spool->pieces.count ? spool->pieces.items->first : 0;
}

/*
 * A disk that others have filled is an incident that a flight recording is for. So it does not give
 * up its window then: it stops growing, and reuses the room of the pieces that it drops.
 */
static enum spool_room room_for(const struct spool *spool, uint64_t bytes)
{
    uint64_t reused = spool->setup.keep_us ? MIN(bytes, spool->most_bytes - spool->batch_bytes) : 0;
    uint64_t used = spool->batch_bytes + (spool->setup.is_result ? 0 : spool->file_bytes);
    return used + bytes > spool->setup.limit              ? SPOOL_AT_LIMIT
           : bytes - reused > disk_room(spool->directory) ? SPOOL_DISK_FULL
                                                          : SPOOL_ROOMY;
}

static void count_bytes(struct spool *spool, uint64_t bytes)
{
    spool->batch_bytes += bytes;
    spool->most_bytes = MAX(spool->most_bytes, spool->batch_bytes);
}

/* A failed write is taken back, so that what follows it can be read. */
static bool write_entry(struct spool *spool, const Pb__Entry *entry)
{
    struct piece *piece = &spool->pieces.items[spool->pieces.count - 1];
    struct error *error = journal_append(spool->journal, entry);
    if (error) {
        (void)!ftruncate(spool->journal, (off_t)piece->bytes);
        spool->room = SPOOL_DISK_FULL;
        error_destroy(error);
        return false;
    }
    size_t size = journal_size(entry);
    piece->bytes += size;
    count_bytes(spool, size);
    return true;
}

static bool open_piece(struct spool *spool, const Pb__Batch *batch)
{
    AUTO_FREE char *path = piece_path(batch->sequence);
    AUTO_CLOSE int fd =
        openat(spool->directory, path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct error *error =
        fd < 0 ? NULL : journal_append(fd, ENTRY(HEADER, .header = spool->header));
    if (fd < 0 || error) {
        unlinkat(spool->directory, path, 0);
        spool->room = SPOOL_DISK_FULL;
        error_destroy(error);
        return false;
    }
    close_fd(&spool->journal);
    spool->journal = take_fd(&fd);
    size_t size = journal_size(ENTRY(HEADER, .header = spool->header));
    VEC_PUSH(&spool->pieces, {batch->sequence, batch->sequence, batch->begin_us, size});
    count_bytes(spool, size);
    return true;
}

static bool needs_piece(const struct spool *spool, const Pb__Batch *batch)
{
    if (!spool->pieces.count)
        return true;
    const struct piece *last = &spool->pieces.items[spool->pieces.count - 1];
    bool may_end = batch->opens_segment && !spool->setup.is_result && last->end > last->first;
    return last->end != batch->sequence ||
           (may_end && (spool->setup.keep_us || last->bytes >= PIECE_BYTES));
}

/* What was said at the start, of the rate for one, still holds when that batch has gone. */
static void keep_notices(Pb__Header *header, const Pb__Batch *batch)
{
    for (size_t i = 0; i < batch->n_notices && header->n_notices < MOST_NOTICES; i++) {
        header->notices = xrealloc(header->notices, header->n_notices + 1, sizeof(char *));
        header->notices[header->n_notices++] = xstrdup(batch->notices[i]);
    }
}

/* Finds out whether that many bytes fit, after dropping the oldest of a window if need be. */
static bool make_room(struct spool *spool, uint64_t bytes, size_t pieces_to_keep)
{
    while ((spool->room = room_for(spool, bytes)) != SPOOL_ROOMY && spool->setup.keep_us &&
           spool->pieces.count > (spool->room == SPOOL_DISK_FULL ? 1 : pieces_to_keep)) {
        drop_oldest(spool);
        spool->cut_window = true;
    }
    return spool->room == SPOOL_ROOMY;
}

static bool write_batch(struct spool *spool, const Pb__Batch *batch)
{
    const Pb__Entry *entry = ENTRY(BATCH, .batch = (Pb__Batch *)batch);
    bool opens = needs_piece(spool, batch);
    uint64_t size = journal_size(entry);
    spool->margin = MAX(spool->margin, LAST_BATCHES * size);
    size += opens ? journal_size(ENTRY(HEADER, .header = spool->header)) : 0;
    if (!make_room(spool, size + spool->margin, !opens) && room_for(spool, size) != SPOOL_ROOMY)
        return false;
    if ((opens && !open_piece(spool, batch)) || !write_entry(spool, entry))
        return false;
    spool->pieces.items[spool->pieces.count - 1].end++;
    return true;
}

bool spool_append(struct spool *spool, const Pb__Batch *batch)
{
    if (spool->directory < 0 || !spool->header)
        return false;
    if (!spool->setup.keep_us)
        return write_batch(spool, batch);
    spool->skipping = (spool->skipping && !batch->opens_segment) || !write_batch(spool, batch);
    spool->cut_window |= spool->skipping;
    keep_notices(spool->header, batch);
    while (!spool->skipping && spool->pieces.count > 1 &&
           spool->pieces.items[1].begin_us + spool->setup.keep_us <= batch->end_us)
        drop_oldest(spool);
    return true;
}

bool spool_finish(struct spool *spool, const Pb__Footer *footer)
{
    return spool->pieces.count && write_entry(spool, ENTRY(FOOTER, .footer = (Pb__Footer *)footer));
}

enum spool_room spool_room(const struct spool *spool)
{
    return spool->room;
}

bool spool_wants_seam(const struct spool *spool)
{
    return spool->skipping || spool->room != SPOOL_ROOMY ||
           (spool->pieces.count &&
            spool->pieces.items[spool->pieces.count - 1].bytes > spool->setup.limit / 8);
}

bool spool_has_cut_window(const struct spool *spool)
{
    return spool->cut_window;
}

bool spool_claim(struct spool *spool, uint64_t bytes)
{
    uint64_t files = spool->file_bytes + bytes, limit = spool->setup.limit;
    bool within = spool->setup.is_result ||
                  (files <= limit / 2 && files + spool->batch_bytes <= limit - limit / 8);
    if (!within || bytes > disk_room(spool->directory) / 2)
        return false;
    spool->file_bytes += bytes;
    return true;
}

void spool_unclaim(struct spool *spool, uint64_t bytes)
{
    spool->file_bytes -= bytes;
}

void spool_discard(struct spool *spool)
{
    if (spool->directory >= 0)
        spool_remove(spool->setup.parent, spool->setup.name);
}

/* By descriptors, since root may be clearing a directory that its owner can still change. */
static void remove_tree(int parent, const char *name, unsigned depth)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd >= 0 && depth ? fdopendir(fd) : NULL;
    if (!listing) {
        close_fd(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] != '.' && unlinkat(fd, entry->d_name, 0) < 0)
            remove_tree(fd, entry->d_name, depth - 1);
    }
    closedir(listing);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void spool_remove(int parent, const char *name)
{
    remove_tree(parent, name, 3);
}
