/*
 * What is kept between runs, under $XDG_CACHE_HOME/sonde and private to its owner. Nothing depends
 * on it: it may be missing, read-only, full or deleted at any time.
 *
 * Its files/ are shared with results by hard links, so each is read-only and sealed with a fixed
 * modification time. A write through any link breaks the seal, and the file is then hashed again.
 */
#pragma once

#include "common/digest.h"

/* Makes one of the cache's directories if need be. Its path, for g_free(), or NULL if unusable. */
char *cache_directory(const char *part);

/* Makes a file that has been checked read-only, and seals it. */
void cache_seal(int fd);
/* Adds the sealed file that `directory` holds under the digest's name, if it can. */
void cache_keep(int directory, const struct digest *digest);
/* Opens a sound copy, or returns -1. */
int cache_open_file(const struct digest *digest);
/* Gives `directory` the file that cache_open_file() opened. False, with errno, if it cannot. */
MUST_USE bool cache_give(int fd, const struct digest *digest, int directory);
/* Whether the content has that digest. Reseals or drops the cache's entry if it is this file. */
bool cache_verify(int fd, const struct digest *digest);
