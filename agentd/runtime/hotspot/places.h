/* What one pc in the code cache stands for, worked out once. */
#pragma once

#include "agentd/runtime/hotspot/follow.h"

enum place_kind {
    PLACE_COMPILED,
    PLACE_DEOPTIMIZED, /* a planted return address: the frame holds the true one */
    PLACE_INTERPRETED,
    PLACE_ENTERING, /* the interpreter, before it has a frame */
    PLACE_STUB,
};

struct place {
    struct blob *blob;
    uint64_t checked_ns; /* the blob's, as last seen: a repeated pc need not touch the blob */
    struct way_out way;  /* for PLACE_INTERPRETED, only if the frame has been taken down */
    enum place_kind kind;
    uint32_t stub_offset;       /* of the stub's start in the blob */
    const struct chain *frames; /* may be NULL */
};

/* NULL if the pc is in no code at the time of the sample, or if nothing could return to it. */
const struct place *place_at(struct jvm *jvm, uint64_t pc, bool after_call);
