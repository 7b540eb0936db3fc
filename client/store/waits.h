/* Decodes what batches say of their waits: Waits in proto/profile.proto. */
#pragma once

#include "client/store/tables.h"

/* A segment's state. All zeroes is that of a new one. */
struct wait_reader {
    VEC(uint32_t) causes; /* the profile's id for each */
    struct map open;      /* a thread's life, to the index of its open row */
    uint64_t open_until_us;
};

/* The profile's ids for those of a segment. */
struct id_table {
    const uint32_t *ids;
    size_t count;
};

/*
 * Describes the rows that have been added to METRIC_WAIT since the last call. `waits` may be NULL.
 * False, with no row described, if it is unsound.
 */
bool wait_reader_add(struct wait_reader *reader, struct tables *tables, const Pb__Waits *waits,
                     struct id_table threads, struct id_table modules);
/* Ends the rows that are still open, and leaves the state of a new segment. */
void wait_reader_end_segment(struct wait_reader *reader, struct profile *profile);
