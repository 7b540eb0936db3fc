/*
 * Writes things from a loaded profile as the batches of a new stream, in one segment. A thread,
 * module, address or symbol is defined when something first uses it, so nothing else is in it.
 */
#pragma once

#include "client/store/profile.h"
#include "common/map.h"

#include <zstd.h>

struct encoder {
    /* The caller adds to these with APPEND(), and sets `batch->end_us`, which carries over. */
    Pb__Batch *batch;
    Pb__Columns *columns;
    size_t held;    /* roughly, the bytes in them */
    bool with_code; /* the caller may set it, for symbols to keep a JIT's instructions */

    const struct profile *profile;
    struct map *module_order; /* borrowed: map_id() of each module that any stream has defined */
    int fd;
    ZSTD_CCtx *zstd;
    struct error *error; /* the first */
    struct map threads, modules, frames, symbols, causes, tasks, thread_times, module_offsets;
    uint32_t *node_ids; /* by node; 0 if it is not defined */
    uint32_t node_count, unused_frame;
    VEC(uint32_t) path;
};

/* Makes room for one more in a repeated field, whose items the message owns. */
void *encoder_grow(struct encoder *encoder, void *items, size_t count, size_t size);

#define APPEND(encoder, message, field, value)                                                     \
    do {                                                                                           \
        __typeof__(*(message)->field) appended_ = (value);                                         \
        (message)->field =                                                                         \
            encoder_grow(encoder, (message)->field, (message)->n_##field, sizeof(appended_));      \
        (message)->field[(message)->n_##field++] = appended_;                                      \
    } while (0)

/* A deep copy, to append. */
void *encoder_copy(struct encoder *encoder, const ProtobufCMessage *message);
ProtobufCBinaryData encoder_text(struct encoder *encoder, const char *text);

/* `fd` is a journal that has its header, and stays the caller's. */
void encoder_init(struct encoder *encoder, const struct profile *profile, struct map *module_order,
                  int fd);
void encoder_flush(struct encoder *encoder);
void encoder_flush_if_full(struct encoder *encoder);
/* Writes the last batch, releases the encoder, and gives the first error. */
MUST_USE struct error *encoder_finish(struct encoder *encoder);

/* These turn the profile's ids into the stream's. */
uint32_t encoder_thread(struct encoder *encoder, uint32_t thread);
uint32_t encoder_module(struct encoder *encoder, uint32_t module);
/* An index into the names of `columns->tasks`, which it makes if there is none. */
uint32_t encoder_task(struct encoder *encoder, uint32_t task);

/* Adds a row of the header's metric `metric`. The sample's own weight is not used. */
void encoder_add_row(struct encoder *encoder, uint32_t metric, struct sample sample,
                     uint64_t weight);
