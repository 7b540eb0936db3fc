#include "agentd/spool/vault.h"

#include "agentd/space/mapped_file.h"
#include "common/identity.h"
#include "common/io.h"
#include "common/map.h"
#include "common/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>

#define MOST_HELD 1024
#define DRAFT "draft"

struct item {
    struct digest digest;
    uint64_t sequence; /* of the last batch that names it */
    int fd;
    bool placed;
};

struct vault {
    struct spool *spool;
    struct map items;
    size_t held;
    uint64_t swept;
};

/* Where a file may be, in the order in which they are tried. */
enum place {
    PLACE_COPY,
    PLACE_HELD,
    PLACE_ORIGINAL,
    PLACES
};

static char *path_of(const struct digest *digest, enum place place)
{
    return xasprintf("%s/%s%s", place == PLACE_COPY ? "files" : "places", digest_hex(digest).text,
                     place == PLACE_HELD ? ".held" : "");
}

struct vault *vault_create(struct spool *spool)
{
    struct vault *vault = NEW(struct vault);
    vault->spool = spool;
    return vault;
}

static bool copy_to_draft(int directory, int fd, const struct stat *status)
{
    AUTO_CLOSE int draft = openat(directory, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    off_t at = 0;
    while (at < status->st_size &&
           TEMP_FAILURE_RETRY(sendfile(draft, fd, &at, (size_t)(status->st_size - at))) > 0)
        continue;
    return draft >= 0 && at == status->st_size && file_unchanged(fd, status);
}

bool vault_copy(struct vault *vault, int fd, const struct stat *status, const struct digest *digest,
                const struct digest *serves)
{
    int directory = spool_directory(vault->spool);
    bool is_debug = serves && spool_is_result(vault->spool);
    AUTO_FREE char *shelf =
        is_debug ? xasprintf("debug/%s", digest_hex(serves).text) : xstrdup("files");
    AUTO_FREE char *path = xasprintf("%s/%s", shelf, digest_hex(digest).text);
    if (faccessat(directory, path, F_OK, 0) == 0)
        return true;
    if (!spool_claim(vault->spool, (uint64_t)status->st_size))
        return false;
    if (is_debug)
        mkdirat(directory, "debug", 0700);
    mkdirat(directory, shelf, 0700);
    if (copy_to_draft(directory, fd, status) && renameat(directory, DRAFT, directory, path) == 0)
        return true;
    unlinkat(directory, DRAFT, 0);
    spool_unclaim(vault->spool, (uint64_t)status->st_size);
    return false;
}

static uint64_t key_of(const struct digest *digest)
{
    uint64_t key;
    memcpy(&key, digest->bytes, sizeof(key));
    return key >> 1;
}

static struct item *item_for(struct vault *vault, const struct digest *digest)
{
    struct map_slot *slot = map_put(&vault->items, key_of(digest));
    if (!slot->pointer) {
        struct item *item = slot->pointer = NEW(struct item);
        *item = (struct item){.digest = *digest, .fd = -1};
    }
    return slot->pointer;
}

static void add_link(const struct vault *vault, const struct digest *digest, enum place place,
                     const char *target)
{
    int directory = spool_directory(vault->spool);
    AUTO_FREE char *path = path_of(digest, place);
    mkdirat(directory, "places", 0700);
    (void)!symlinkat(target, directory, path);
}

void vault_hold(struct vault *vault, const struct digest *digest, int fd)
{
    struct item *item = item_for(vault, digest);
    if (item->fd >= 0 || vault->held == MOST_HELD || spool_is_result(vault->spool)) {
        close(fd);
        return;
    }
    item->fd = fd;
    vault->held++;
    AUTO_FREE char *target = xasprintf("/proc/%d/fd/%d", getpid(), fd);
    add_link(vault, digest, PLACE_HELD, target);
}

void vault_note(struct vault *vault, const struct digest *digest, const char *path,
                uint64_t sequence)
{
    if (spool_directory(vault->spool) < 0)
        return;
    struct item *item = item_for(vault, digest);
    item->sequence = sequence;
    if (path && !item->placed && !spool_is_result(vault->spool))
        add_link(vault, digest, PLACE_ORIGINAL, path);
    item->placed |= path != NULL;
}

bool vault_has(const struct vault *vault, const struct digest *digest)
{
    return map_find(&vault->items, key_of(digest));
}

static void drop(struct vault *vault, struct item *item)
{
    int directory = spool_directory(vault->spool);
    for (enum place place = 0; place < PLACES; place++) {
        AUTO_FREE char *path = path_of(&item->digest, place);
        struct stat status;
        if (place == PLACE_COPY && fstatat(directory, path, &status, 0) == 0)
            spool_unclaim(vault->spool, (uint64_t)status.st_size);
        unlinkat(directory, path, 0);
    }
    vault->held -= item->fd >= 0;
    close_fd(&item->fd);
    map_remove(&vault->items, key_of(&item->digest));
    free(item);
}

void vault_sweep(struct vault *vault)
{
    uint64_t first = spool_first(vault->spool);
    if (first == vault->swept)
        return;
    vault->swept = first;
    VEC(struct item *) unused = {0};
    MAP_FOREACH(slot, &vault->items) {
        if (((struct item *)slot->pointer)->sequence < first)
            VEC_PUSH(&unused, slot->pointer);
    }
    VEC_FOREACH(item, &unused)
        drop(vault, *item);
    VEC_DEINIT(&unused);
}

int vault_open(int spool_directory, int identities, const struct digest *digest)
{
    for (enum place place = 0; place < PLACES; place++) {
        AUTO_FREE char *path = path_of(digest, place);
        AUTO_CLOSE int fd = open_regular(spool_directory, path);
        struct digest actual = *digest;
        /* The client checks a copy, as it does all that it gets. */
        struct error *error =
            fd < 0 || place == PLACE_COPY ? NULL : identity_of(identities, fd, &actual);
        bool same = fd >= 0 && !error && digest_equal(&actual, digest);
        error_destroy(error);
        if (same)
            return take_fd(&fd);
    }
    return -1;
}
