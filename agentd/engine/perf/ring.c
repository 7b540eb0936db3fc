#include "agentd/engine/perf/ring.h"

#define USUAL_MAPPING 1024
#define CACHE_LINE 64
#define PREFETCH 384

static uint64_t load_head(const struct ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

static void advance(struct ring *ring, uint64_t tail)
{
    ring->tail = tail;
    __atomic_store_n(&ring->control->data_tail, tail, __ATOMIC_RELEASE);
}

/* Frames the record at the tail. If that is impossible, so is finding any that follow it. */
static inline bool frame(struct ring *ring, struct ring_record *record)
{
    if (ring->tail == ring->ahead)
        return false;
    struct ring_cursor body = {ring, ring->tail, ring->ahead, false};
    ring_read(&body, &record->header, sizeof(record->header));
    size_t size = record->header.size;
    if (size < sizeof(record->header) + sizeof(record->id) || size > ring->ahead - ring->tail)
        return false;
    body.end = ring->tail + size;
    if (record->header.type == PERF_RECORD_SAMPLE) {
        ring_read(&body, &record->id, sizeof(record->id));
    } else {
        struct ring_cursor trailer = {ring, body.end - sizeof(record->id), body.end, false};
        body.end = trailer.at;
        ring_read(&trailer, &record->id, sizeof(record->id));
    }
    record->ring = ring;
    record->body = body;
    return true;
}

static bool peek(struct ring *ring, struct ring_record *record)
{
    if (frame(ring, record))
        return true;
    advance(ring, ring->ahead);
    return false;
}

uint64_t ring_preview(const struct ring *ring, uint64_t *seen, ring_record_fn *each, void *context)
{
    uint64_t tail = __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE);
    struct ring view = {ring->control, ring->data, ring->size, ring->cpu, .ahead = load_head(ring)};
    /* What the reader has passed is intact until the kernel comes round again. */
    view.tail = view.ahead - *seen < ring->size / 2 ? *seen : MAX(*seen, tail);
    for (struct ring_record record; frame(&view, &record); view.tail += record.header.size)
        each(context, &record);
    *seen = view.ahead;
    return tail;
}

/* A heap of the rings that have something, with the earliest next record on top. */
static void sift_down(struct ring_record **heap, size_t count, size_t at)
{
    for (size_t child; (child = at * 2 + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->id.time < heap[child]->id.time;
        if (heap[at]->id.time <= heap[child]->id.time)
            return;
        struct ring_record *moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

void rings_merge(struct ring *rings, size_t count, ring_record_fn *each, void *context)
{
    size_t unfinished = 0;
    for (size_t i = 0; i < count; i++) {
        rings[i].due = load_head(&rings[i]);
        unfinished += rings[i].tail < rings[i].due;
    }
    if (!unfinished)
        return;

    AUTO_FREE struct ring_record *next = xrealloc(NULL, count, sizeof(*next));
    AUTO_FREE struct ring_record **heap = xrealloc(NULL, count, sizeof(struct ring_record *));
    size_t active = unfinished = 0;
    for (size_t i = 0; i < count; i++) {
        struct ring *ring = &rings[i];
        ring->ahead = load_head(ring);
        ring->may_have_lost |= ring->ahead - ring->tail + LARGEST_RECORD >= ring->size;
        ring->brimful = ring->ahead - ring->tail + USUAL_MAPPING >= ring->size;
        if (peek(ring, &next[i]))
            heap[active++] = &next[i];
        unfinished += ring->tail < ring->due;
    }
    for (size_t i = active / 2; i-- > 0;)
        sift_down(heap, active, i);

    while (unfinished && active) {
        struct ring_record *record = heap[0];
        struct ring *ring = record->ring;
        bool was_due = ring->tail < ring->due;
        /* A sample spans many pages, so the processor cannot guess where the next record is. */
        for (size_t ahead = 0; ahead < PREFETCH; ahead += CACHE_LINE)
            __builtin_prefetch(ring->data +
                               ((ring->tail + record->header.size + ahead) & (ring->size - 1)));
        each(context, record);
        ring->last_time = record->id.time;
        advance(ring, ring->tail + record->header.size);
        if (!peek(ring, record))
            heap[0] = heap[--active];
        unfinished -= was_due && ring->tail >= ring->due;
        sift_down(heap, active, 0);
    }
}
