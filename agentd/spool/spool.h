/*
 * Batches on the target's disk, for a client that is not there. A spool is a private directory that
 * is laid out as a result is:
 *
 *     streams/N        a piece: a journal with the header, and the batches from number N on
 *     files/, places/  the binaries: see vault.h
 *     output*, status  what a detached command left: see session/keepsake.h
 *
 * A piece ends where a segment does, so the oldest can be dropped. The last has the footer. Nothing
 * is rewritten, so another process can read a spool at any time, also after its writer has died.
 */
#pragma once

#include "common/journal.h"

#define SPOOL_DEFAULT_LIMIT (UINT64_C(1) << 30)

struct spool_setup {
    int parent;
    const char *name; /* of the directory */
    uint64_t limit;   /* in bytes, of all but the command's output */
    uint64_t keep_us; /* not 0: what is older than this is dropped */
    bool is_result;   /* it has one piece and a `format`, and the limit is the piece's */
};

/* Touches nothing until spool_open(). It lasts as long as the process. */
struct spool *spool_create(const struct spool_setup *setup);
/* Makes the directory, unless it has done so before. */
MUST_USE struct error *spool_open(struct spool *spool);
/* Its descriptor, or -1 before it is opened. */
int spool_directory(const struct spool *spool);
bool spool_is_result(const struct spool *spool);
/* No batch is taken before this. */
void spool_set_header(struct spool *spool, const Pb__Header *header);

/*
 * False, with nothing changed, if there is no room within the limit or on the disk. A flight
 * recording instead drops its oldest pieces, and at the worst the rest of this segment.
 */
MUST_USE bool spool_append(struct spool *spool, const Pb__Batch *batch);
MUST_USE bool spool_finish(struct spool *spool, const Pb__Footer *footer);
/* Drops the pieces that have nothing from that batch on. */
void spool_drop_before(struct spool *spool, uint64_t sequence);
/* The sequence number of the oldest batch that it has. */
uint64_t spool_first(const struct spool *spool);

enum spool_room {
    SPOOL_ROOMY,
    SPOOL_AT_LIMIT,  /* only a few more batches will fit */
    SPOOL_DISK_FULL, /* likewise */
};

/* As of the last append. A flight recording has by then dropped all the pieces that it can. */
enum spool_room spool_room(const struct spool *spool);
/* For a flight recording: true if the segment should end early, so that it can be dropped. */
bool spool_wants_seam(const struct spool *spool);
/* True once a flight recording has had to drop a part of its window. */
bool spool_has_cut_window(const struct spool *spool);

/* Room for a binary: together they get half of the limit at most. Any thread may call these. */
MUST_USE bool spool_claim(struct spool *spool, uint64_t bytes);
void spool_unclaim(struct spool *spool, uint64_t bytes);

/* Removes it from the disk, if it was opened. */
void spool_discard(struct spool *spool);
/* The same for any spool. It follows no link. */
void spool_remove(int parent, const char *name);
