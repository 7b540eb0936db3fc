/* Judges from a running thread's samples whether it is getting anywhere. */
#pragma once

#include "agentd/engine/record.h"
#include "common/map.h"

/* All zeroes is an empty one. */
struct spin {
    struct map registers; /* a hash of them, by the place where they were last seen */
    uint32_t samples, hints;
    uint32_t repeats, changes; /* samples at a known place, with the same registers or others */
};

void spin_add(struct spin *spin, const struct record *sample);
/* True once more samples would add little. */
bool spin_is_decided(const struct spin *spin);
Pb__Spin spin_verdict(const struct spin *spin);
