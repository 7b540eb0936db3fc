/* A ring that a test fills as the kernel would. */
#pragma once

#include "agentd/engine/perf/ring.h"
#include "tests/unit/unit.h"

static inline struct ring fake_ring_create(uint32_t cpu, size_t size)
{
    return (struct ring){.control = NEW(struct perf_event_mmap_page),
                         .data = xcalloc(size, 1),
                         .size = size,
                         .cpu = cpu};
}

static inline void fake_ring_destroy(struct ring *ring)
{
    free(ring->control);
    free((void *)ring->data);
}

static inline void fake_ring_put(struct ring *ring, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it misreads bytes of a struct
        ((uint8_t *)ring->data)[ring->control->data_head++ % ring->size] =
            ((const uint8_t *)bytes)[i];
}

/* False if there is no room. */
static inline bool fake_ring_add(struct ring *ring, uint32_t type, struct sample_id id,
                                 const void *body, size_t size)
{
    struct perf_event_header header = {type, PERF_RECORD_MISC_USER,
                                       (uint16_t)(sizeof(header) + sizeof(id) + size)};
    if (ring->control->data_head - ring->control->data_tail + header.size > ring->size)
        return false;
    id.cpu = ring->cpu;
    fake_ring_put(ring, &header, sizeof(header));
    if (type == PERF_RECORD_SAMPLE)
        fake_ring_put(ring, &id, sizeof(id));
    fake_ring_put(ring, body, size);
    if (type != PERF_RECORD_SAMPLE)
        fake_ring_put(ring, &id, sizeof(id));
    return true;
}
