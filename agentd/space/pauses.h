/* When the recording was paused, as far back as records may still come. All zeroes is never. */
#pragma once

#include "common/vec.h"

#define PAUSE_OPEN UINT64_MAX

struct pause {
    uint64_t begin_ns, end_ns; /* the end is excluded, and PAUSE_OPEN while it lasts */
};

struct pauses {
    VEC(struct pause) list; /* in order */
    uint64_t changes, changed_ns;
    uint64_t forgotten_ns; /* the end of the last that is no longer listed */
};

static inline bool pauses_now(const struct pauses *pauses)
{
    return pauses->changes % 2;
}

/* A time before the last change counts as that. */
void pauses_set(struct pauses *pauses, bool paused, uint64_t time_ns);
/* The first that ends after that time, or NULL. */
const struct pause *pauses_after(const struct pauses *pauses, uint64_t time_ns);
/* Drops those that ended by then. */
void pauses_forget(struct pauses *pauses, uint64_t time_ns);
