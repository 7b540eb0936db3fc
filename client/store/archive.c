/* The binaries and debug files in a result: the second half of result.h. */
#include "client/store/cache.h"
#include "client/store/draft.h"
#include "client/store/result.h"
#include "common/io.h"
#include "common/vec.h"

#include <dirent.h>
#include <errno.h>
#include <glib.h>
#include <nettle/sha2.h>
#include <string.h>

#define MAX_DEBUG_FILES 65536

struct incoming {
    struct result *result;
    struct draft draft;
    struct sha256_ctx hash;
};

static char *shelf_path(const struct digest *serves)
{
    return serves ? xasprintf("debug/%s", digest_hex(serves).text) : xstrdup("files");
}

static int open_shelf(const struct result *result, const struct digest *serves, bool create)
{
    AUTO_FREE char *path = shelf_path(serves);
    return result_open_directory(result, path, create);
}

static struct error *archive_error(const struct result *result)
{
    return error_errno("cannot archive a file in %s", result->path);
}

struct error *result_link_cached(struct result *result, const struct digest *digest,
                                 const struct digest *serves, bool *found)
{
    AUTO_CLOSE int fd = cache_open_file(digest);
    *found = fd >= 0;
    if (!*found)
        return NULL;
    AUTO_CLOSE int shelf = open_shelf(result, serves, true);
    return shelf >= 0 && cache_give(fd, digest, shelf) ? NULL : archive_error(result);
}

struct error *incoming_create(struct result *result, struct incoming **incoming)
{
    *incoming = NEW(struct incoming);
    (*incoming)->result = result;
    sha256_init(&(*incoming)->hash);
    if (draft_create(&(*incoming)->draft, result->directory))
        return NULL;
    struct error *error = archive_error(result);
    incoming_destroy(TAKE(*incoming));
    return error;
}

struct error *incoming_append(struct incoming *incoming, const void *bytes, size_t size)
{
    sha256_update(&incoming->hash, size, bytes);
    return write_all(incoming->draft.fd, bytes, size) ? NULL : archive_error(incoming->result);
}

static struct error *shelve(struct incoming *incoming, const struct digest *digest,
                            const struct digest *serves)
{
    cache_seal(incoming->draft.fd);
    AUTO_CLOSE int shelf = open_shelf(incoming->result, serves, true);
    if (shelf < 0 || !draft_publish(&incoming->draft, shelf, digest_hex(digest).text))
        return archive_error(incoming->result);
    cache_keep(shelf, digest);
    return NULL;
}

struct error *incoming_commit(struct incoming *incoming, const struct digest *digest,
                              const struct digest *serves, bool *matched)
{
    struct digest actual;
    sha256_digest(&incoming->hash, DIGEST_SIZE, actual.bytes);
    *matched = digest_equal(&actual, digest);
    return *matched ? shelve(incoming, digest, serves) : NULL;
}

void incoming_destroy(struct incoming *incoming)
{
    if (incoming)
        draft_deinit(&incoming->draft);
    free(incoming);
}

static struct error *copy_in(struct incoming *incoming, int fd, const struct digest *serves,
                             struct digest *digest)
{
    uint8_t block[64 * KIB];
    ssize_t got;
    for (off_t at = 0; (got = TEMP_FAILURE_RETRY(pread(fd, block, sizeof(block), at))) > 0;
         at += got)
        TRY(incoming_append(incoming, block, (size_t)got));
    if (got < 0)
        return error_errno("cannot read the file");
    sha256_digest(&incoming->hash, DIGEST_SIZE, digest->bytes);
    /* A link to the cache's copy takes no room, and is trusted later without being hashed. */
    bool cached;
    TRY(result_link_cached(incoming->result, digest, serves, &cached));
    return cached ? NULL : shelve(incoming, digest, serves);
}

struct error *result_import(struct result *result, int fd, const struct digest *serves,
                            struct digest *digest)
{
    struct incoming *incoming;
    TRY(incoming_create(result, &incoming));
    struct error *error = copy_in(incoming, fd, serves, digest);
    incoming_destroy(incoming);
    return error;
}

int result_open_file(const struct result *result, const struct digest *digest,
                     const struct digest *serves)
{
    AUTO_FREE char *shelf = shelf_path(serves);
    AUTO_FREE char *path = xasprintf("%s/%s", shelf, digest_hex(digest).text);
    AUTO_CLOSE int fd = result_open_member(result, path);
    return fd >= 0 && cache_verify(fd, digest) ? take_fd(&fd) : -1;
}

static int compare_digests(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

struct digest *result_debug_files(const struct result *result, const struct digest *binary,
                                  size_t *count)
{
    VEC(struct digest) found = {0};
    VEC_RESERVE(&found, 1);
    AUTO_CLOSE int shelf = open_shelf(result, binary, false);
    DIR *listing = shelf < 0 ? NULL : fdopendir(shelf);
    if (listing) {
        shelf = -1;
        struct digest digest;
        for (struct dirent *entry; found.count < MAX_DEBUG_FILES && (entry = readdir(listing));) {
            if (digest_parse(entry->d_name, &digest))
                VEC_PUSH(&found, digest);
        }
        closedir(listing);
    }
    qsort(found.items, found.count, sizeof(*found.items), compare_digests);
    *count = found.count;
    return found.items;
}
