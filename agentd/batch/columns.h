/* One batch's columns while they fill, and their way through protobuf and zstd. */
#pragma once

#include "agentd/batch/wait_columns.h"
#include "common/message.h"
#include "common/vec.h"
#include "proto/profile.pb-c.h"

#include <zstd.h>

#define LEND(message, field, vec)                                                                  \
    ((message)->n_##field = (vec).count, (message)->field = (vec).items)

struct series {
    uint32_t metric, interval_us;
    VEC(uint32_t) thread, cpu, stack, grow;
    VEC(uint32_t) metrics; /* empty while all rows are of `metric` */
    VEC(int64_t) time;
    VEC(uint64_t) weights;
};

/* As Columns in proto/profile.proto. It owns the strings and messages put in it. */
struct columns {
    VEC(uint32_t) thread_serial, thread_pid, thread_tid;
    VEC(ProtobufCBinaryData) thread_name, thread_process;
    VEC(Pb__Module *) modules;
    VEC(Pb__Symbol *) symbols;
    VEC(Pb__Renaming *) renamings;
    VEC(Pb__Reading *) readings;
    VEC(uint32_t) frame_module, node_frame;
    VEC(int64_t) frame_offset;
    VEC(struct series) series;
    VEC(uint32_t) timed_thread;
    VEC(uint64_t) total_us, system_us;
    uint32_t untimed_threads;
    Pb__Tasks *tasks; /* borrowed; may be NULL */
    struct wait_columns waits;

    ZSTD_CCtx *zstd;
    VEC(uint8_t) packed, compressed;
};

void columns_init(struct columns *columns);
void columns_deinit(struct columns *columns);
/*
 * Where the next row goes; its metric is noted. Rows define nodes in order, so only the last series
 * can be extended.
 */
struct series *columns_series(struct columns *columns, uint32_t metric, uint32_t interval_us);
/* Empties the columns into the zstd stream, or into a new one. The bytes last until the next call.
 */
ProtobufCBinaryData columns_compress(struct columns *columns, bool restart);
