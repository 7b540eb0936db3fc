/*
 * The kernel's rings, one for each CPU, read as a single series in time order. There are no system
 * calls here, and the only copy is of the bytes that the caller asks for.
 */
#pragma once

#include "common/base.h"

#include <linux/perf_event.h>
#include <string.h>

#define LARGEST_RECORD UINT16_MAX

struct ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size; /* a power of two */
    uint32_t cpu;
    uint64_t tail;
    uint64_t last_time;  /* of the last record that was read */
    bool may_have_lost;  /* it was found full, and the kernel has not reported a loss since */
    bool brimful;        /* this merge found no room in it even for a mapping's record */
    uint64_t due, ahead; /* the head at a merge's first and second look */

    /* Kept by the parser. */
    bool choked; /* the last record was the one that filled it to the brim */
    uint32_t recent_samples, recent_switches;
    uint32_t runner; /* the thread that is known to be on its CPU, or 0 */
    uint64_t turn_since_ns;
};

/*
 * Every event asks for these, in the kernel's order. They open a sample, and end any other record.
 * `id` is that of the event that was opened, also where the thread has an inherited copy.
 */
#define RING_SAMPLE_ID (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CPU)

struct sample_id {
    uint32_t pid, tid;
    uint64_t time, id;
    uint32_t cpu, reserved;
};

/* Reads within one record, across the ring's end. As with a cursor, overrunning gives zeroes. */
struct ring_cursor {
    const struct ring *ring;
    uint64_t at, end;
    bool failed;
};

static inline bool ring_skip(struct ring_cursor *cursor, uint64_t size)
{
    cursor->failed |= size > cursor->end - cursor->at;
    cursor->at = cursor->failed ? cursor->end : cursor->at + size;
    return !cursor->failed;
}

static inline void ring_read(struct ring_cursor *cursor, void *to, size_t size)
{
    const struct ring *ring = cursor->ring;
    size_t start = cursor->at & (ring->size - 1);
    if (!ring_skip(cursor, size)) {
        memset(to, 0, size);
    } else if (start + size <= ring->size) {
        memcpy(to, ring->data + start, size);
    } else {
        size_t first = ring->size - start;
        memcpy(to, ring->data + start, first);
        memcpy((uint8_t *)to + first, ring->data, size - first);
    }
}

static inline uint64_t ring_u64(struct ring_cursor *cursor)
{
    uint64_t value;
    ring_read(cursor, &value, sizeof(value));
    return value;
}

struct ring_record {
    struct ring *ring;
    struct perf_event_header header;
    struct sample_id id;
    struct ring_cursor body; /* what is between or after those two */
};

typedef void ring_record_fn(void *context, struct ring_record *record);

/*
 * Hands over, in time order, all that the rings held when it was called.
 *
 * It looks at the heads twice. A record seen at the first look was caused only by records that the
 * kernel had finished before it, and the second look sees all of those. So a mapping always comes
 * before its samples, from whichever CPU, and an idle ring holds nothing up.
 */
void rings_merge(struct ring *rings, size_t count, ring_record_fn *each, void *context);
/*
 * For a second thread: hands over what has come since `*seen`, and leaves it for the reader.
 * Returns how far the reader has got.
 */
uint64_t ring_preview(const struct ring *ring, uint64_t *seen, ring_record_fn *each, void *context);
