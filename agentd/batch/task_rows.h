/* One batch's tasks while they gather, as Tasks in proto/profile.proto. All zeroes is none. */
#pragma once

#include "common/map.h"
#include "common/vec.h"
#include "proto/profile.pb-c.h"

struct task_rows {
    struct map name_ids; /* the caller's key to an index, plus 1 */
    VEC(ProtobufCBinaryData) names;
    VEC(Pb__TaskKind) kinds;
    VEC(uint64_t) longest_ns; /* by name, of those listed */

    VEC(uint32_t) thread, name, unfinished, interrupted;
    VEC(int64_t) begin;
    VEC(uint64_t) length;
    uint64_t last_begin_ns;

    struct map tally_ids;
    VEC(uint32_t) tally_thread, tally_name;
    VEC(uint64_t) tally_count, tally_ns;

    VEC(uint32_t) named_thread, thread_name;
    uint64_t dropped, unplaced;
    Pb__Tasks message;
};

/* `thread` is an id in the segment, and `name` is what task_rows_name() gave in this batch. */
struct task_row {
    uint32_t thread, name;
    uint64_t begin_ns, length_ns; /* from the start of the stream */
    bool unfinished, interrupted;
};

/* The first time that a key comes, the text is copied: up to a NUL or `size` bytes. */
uint32_t task_rows_name(struct task_rows *rows, uint64_t key, const char *text, size_t size,
                        uint32_t kind);
/* Lists the instance if it is `wanted`, long, or one of the batch's first; else only counts it. */
void task_rows_add(struct task_rows *rows, const struct task_row *row, bool wanted);
/* Counts instances of about one length. */
void task_rows_tally(struct task_rows *rows, uint32_t thread, uint32_t name, uint64_t count,
                     uint64_t total_ns);
void task_rows_name_thread(struct task_rows *rows, uint32_t thread, uint32_t name);

/* True when they should be sent. What is added far past that is counted as dropped. */
bool task_rows_are_full(const struct task_rows *rows);
/* NULL if there is nothing. It lasts until task_rows_deinit(), which leaves them ready for use. */
Pb__Tasks *task_rows_message(struct task_rows *rows);
void task_rows_deinit(struct task_rows *rows);
