/* A result as one .tar.zst file. One that is read may come from anyone. */
#pragma once

#include "client/store/result.h"

struct pack_writer;

/* Writes to `fd`, with every member under `folder`. Call pack_writer_destroy() even if it fails. */
MUST_USE struct error *pack_writer_create(int fd, const char *folder, struct pack_writer **writer);
/* `name` is a path in a result, such as "streams/0". Gives the size that it took from `fd`. */
MUST_USE struct error *pack_writer_add(struct pack_writer *writer, const char *name, int fd,
                                       uint64_t *size);
/* Gives the pack's size. Fails if pack_unpack() would refuse it. */
MUST_USE struct error *pack_writer_finish(struct pack_writer *writer, uint64_t *size);
void pack_writer_destroy(struct pack_writer **writer);

/*
 * Fills a new result, its `format` too, from the pack that is open at `fd`. It makes nothing but
 * regular files under the names that a result has, and stops at a member that passes a limit
 * before any of it is written.
 */
MUST_USE struct error *pack_unpack(int fd, struct result *result);
