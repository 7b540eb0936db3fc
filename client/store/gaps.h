/*
 * The time that a flight recorder had dropped before it was fetched. What is missing from the start
 * is taken off the stream's clock, so that 0 is where its samples begin. What is missing between
 * two fetches counts as a pause.
 */
#pragma once

#include "client/store/tables.h"

struct gaps {
    VEC(struct gap) spans;
    uint64_t agent_cpu_us; /* what the agent used in them */
    /* Where the stream's rows begin in the profile's tables. */
    VEC(size_t) first_sample;
    size_t first_sighting, first_reading, first_instance, first_tally;
};

/* Call it before the stream adds anything. */
void gaps_init(struct gaps *gaps, const struct profile *profile);
void gaps_deinit(struct gaps *gaps);
/* Call it before a batch that comes after a gap is added. It moves the stream's end up to that. */
void gaps_add(struct gaps *gaps, struct tables *tables, struct stream *stream,
              const Pb__Batch *batch);
/* What will be taken off the stream's clock. It must have a gap. */
uint64_t gaps_origin_us(const struct gaps *gaps);
/* Call it when all else is settled. Returns a notice, for free(), if time is missing within. */
char *gaps_settle(const struct gaps *gaps, struct profile *profile, struct stream *stream);
