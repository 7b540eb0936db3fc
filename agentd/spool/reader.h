/* Reads a spool's batches in order, whether its writer is this process, another, or dead. */
#pragma once

#include "common/journal.h"
#include "common/vec.h"

/* All zeroes is one with nothing to read. */
struct spool_reader {
    Pb__Header *header; /* NULL if the spool has no batch */
    Pb__Footer *footer; /* once the batches have run out, if it has one */

    VEC(int) pieces;
    size_t piece;
    uint64_t offset, from;
    VEC(uint8_t) bytes;
    struct decoder decoder;
};

/*
 * It starts at batch `from`, or else at the oldest after that; SPOOL_LAST_PIECE is that piece's
 * start. Pieces that are dropped from now on are still read, and new ones are not.
 */
#define SPOOL_LAST_PIECE UINT64_MAX
void spool_reader_open(struct spool_reader *reader, int directory, uint64_t from);
void spool_reader_deinit(struct spool_reader *reader);
/* NULL at the end. The batch lasts until the next call. */
Pb__Batch *spool_reader_next(struct spool_reader *reader);

/*
 * For a client that next expects that batch: false if it could not decode this one. Else it moves
 * `*expected` on, and sets `after_gap` if batches are missing.
 */
bool batch_follows(Pb__Batch *batch, uint64_t *expected);
