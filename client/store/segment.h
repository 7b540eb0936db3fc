/* Decodes one stream's batches into a profile, turning each segment's ids into the profile's. */
#pragma once

#include "client/store/waits.h"
#include "common/message.h"

#include <zstd.h>

#define METRIC_SKIPPED UINT32_MAX

/* What a stream says of a file, wherever in the stream it says it. */
struct stream_file {
    bool identified;
    struct digest digest;
    uint64_t size, modified_unix_s;
    const char *problem;
};

struct segment {
    /* The caller sets these. */
    struct tables *tables;
    uint32_t stream;
    struct map files;      /* by number, of struct stream_file; freed with the segment */
    VEC(uint32_t) metrics; /* the profile's id for each of the header's, or METRIC_SKIPPED */

    ZSTD_DCtx *zstd;
    VEC(uint8_t) plain; /* room for a batch's columns */
    struct decoder decoder;
    VEC(uint32_t) threads, modules, frames, nodes;
    VEC(uint64_t) thread_times, module_offsets;
    uint32_t unused_frame; /* the lowest that no node has used */
    VEC(bool) frames_used;
    struct wait_reader waits; /* the caller ends its last segment */
};

/*
 * Adds the batch's definitions and samples, and returns its columns, which last until the next
 * call. NULL: the batch is unsound or passed a limit, it added no samples, and nothing more can be
 * decoded until a batch opens a segment.
 */
const Pb__Columns *segment_add_batch(struct segment *segment, const Pb__Batch *batch);
void segment_deinit(struct segment *segment);
