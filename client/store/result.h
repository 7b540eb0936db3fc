/*
 * A result directory, private to its owner:
 *
 *     format                  "sonde result 1"
 *     streams/N               a journal for each stream, from 0
 *     files/SHA256            the archived binaries
 *     debug/SHA256/SHA256     each binary's debug files
 *     index                   names for the sampled addresses; can be rebuilt from the rest
 *
 * Archived files are hard links into the cache where the file system allows, else copies.
 * A result may come from anyone: nothing here follows a link in it or opens a FIFO or a device.
 */
#pragma once

#include "common/digest.h"

struct result {
    char *path;
    int directory;
    struct temporary *unpacked; /* not NULL: `path` is a pack, and `directory` a copy of it */
};

/* `path` NULL: the next free rNNN.sonde here. It never touches one that exists. */
MUST_USE struct error *result_create(const char *path, struct result *result);
/* `path` is a result or a pack. A pack forks, so open it before any thread starts. */
MUST_USE struct error *result_open(const char *path, struct result *result);
/* Accepts a result that is all zeroes. */
void result_deinit(struct result *result);
/* Removes a result that was just created and holds no samples. */
void result_discard(struct result *result);
/* The same if no stream has been added, with calls that are safe in a signal handler. */
void result_remove_empty(const struct result *result);

/* Opens a regular file, such as "streams/0", through no symbolic link. Else -1, with errno. */
int result_open_member(const struct result *result, const char *path);
/* Opens a directory likewise, making it first if `create` is set. */
int result_open_directory(const struct result *result, const char *path, bool create);
/* Replaces a file at the top of the result in one step. */
MUST_USE struct error *result_write_member(struct result *result, const char *name,
                                           const void *bytes, size_t size);

/* A new journal, open for appending. */
MUST_USE struct error *result_add_stream(struct result *result, uint32_t stream, int *fd);
/* For the last one, if nothing came of it. */
void result_remove_stream(struct result *result, uint32_t stream);

/*
 * Archives a file from the cache: a binary, or, with `serves`, a debug file of that binary.
 * `*found` is false if the cache has no sound copy.
 */
MUST_USE struct error *result_link_cached(struct result *result, const struct digest *digest,
                                          const struct digest *serves, bool *found);

/* A file on its way in. It leaves nothing behind unless it is committed. */
struct incoming;
MUST_USE struct error *incoming_create(struct result *result, struct incoming **incoming);
MUST_USE struct error *incoming_append(struct incoming *incoming, const void *bytes, size_t size);
/* Puts it in the result and the cache. `*matched` is false, and it does neither, on another hash.
 */
MUST_USE struct error *incoming_commit(struct incoming *incoming, const struct digest *digest,
                                       const struct digest *serves, bool *matched);
void incoming_destroy(struct incoming *incoming);

/* Archives a copy of a local file, and gives its identity. */
MUST_USE struct error *result_import(struct result *result, int fd, const struct digest *serves,
                                     struct digest *digest);
/* Opens an archived file, or returns -1 if it is missing or its content is not what it should be.
 */
int result_open_file(const struct result *result, const struct digest *digest,
                     const struct digest *serves);
/* The debug files archived for a binary, sorted. The caller frees the array. */
struct digest *result_debug_files(const struct result *result, const struct digest *binary,
                                  size_t *count);
