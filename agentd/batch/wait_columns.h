/* What a batch says of its waits besides their rows: Waits in proto/profile.proto. */
#pragma once

#include "agentd/host/system_call.h"
#include "common/map.h"
#include "common/vec.h"
#include "proto/profile.pb-c.h"

/* It has no padding and its strings are padded with zeroes, so equal causes are equal bytes. */
struct wait_cause {
    Pb__WaitKind kind;
    uint32_t holder;
    uint64_t address;
    struct binary *binary; /* the one whose data is at `address`, or NULL */
    char call[CALL_NAME_SIZE];
    char object[OBJECT_SIZE];
};

/* One of the waits that a row stands for. */
struct wait_sighting {
    uint64_t begin_ns, length_ns, weight_ns;
};

/* All zeroes is an empty one. */
struct wait_columns {
    VEC(Pb__Cause *) causes;
    VEC(uint32_t) cause, count, closed_thread;
    VEC(uint64_t) span_us, closed_us;
    uint64_t open_until_us;
    VEC(uint32_t) seen_row;
    VEC(uint64_t) seen_us, seen_length_us, seen_weight;

    /* These last for a segment. */
    uint32_t defined;
    struct map recent; /* by hash */
};

/* The cause's id. `module` is its binary's id plus 1, or 0. */
uint32_t wait_columns_cause(struct wait_columns *columns, const struct wait_cause *cause,
                            uint32_t module);
/* For the last row, whose time is `row_ns` on the same clock. */
void wait_columns_add_sighting(struct wait_columns *columns, const struct wait_sighting *sighting,
                               uint64_t row_ns);
/* Lends the columns to the message, and returns that; NULL if there is nothing to say. */
Pb__Waits *wait_columns_describe(const struct wait_columns *columns, Pb__Waits *message);
void wait_columns_end_batch(struct wait_columns *columns);
/* Leaves an empty one. */
void wait_columns_deinit(struct wait_columns *columns);
