/*
 * The recent past of a recording that may go on for ever. What the recorder appends to the journal
 * is moved into memory, where only the last few segments are kept, and the result holds only the
 * binaries that those use.
 */
#pragma once

#include "client/store/profile.h"
#include "common/map.h"

#include <glib.h>

/* All zeroes is an empty one. */
struct live_journal {
    GBytes *header;
    GQueue segments;
    uint64_t end_us;
};

/* Call it between the recorder's appends. It keeps at least the last `keep_us`. */
MUST_USE struct error *live_journal_take(struct live_journal *live, const struct result *result,
                                         uint64_t keep_us);
/* A copy of all that is kept, for profile_load_journal(). */
GByteArray *live_journal_copy(const struct live_journal *live);
void live_journal_deinit(struct live_journal *live);

/* All zeroes is an empty one. */
struct live_files {
    struct map by_digest;
};

/* Puts away in the cache the files that the profile no longer uses, and gets back those it does. */
MUST_USE struct error *live_files_follow(struct live_files *files, struct result *result,
                                         const struct profile *profile);
void live_files_deinit(struct live_files *files);
