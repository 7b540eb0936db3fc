/*
 * Steps from a frame in the code cache to its caller. A caller is taken only if its pc is one that
 * something could return to, and else the stack ends.
 */
#pragma once

#include "agentd/runtime/hotspot/places.h"

/* What one step tells the next. A walk starts with zeroes. */
struct trail {
    const struct place *place; /* of `pc`, as a return address */
    uint64_t pc;
    bool java_call;  /* the last frame was a Java method's */
    bool rebuilding; /* it was a BLOB_DEOPTIMIZER's */
    size_t sure;     /* 1 more than the frames that the first step in this stretch left */
    uint64_t thread; /* the JavaThread, if a frame has shown it */
};

Pb__StackEnd steps_take(struct jvm *jvm, struct trail *trail, struct runtime_walk *walk);
