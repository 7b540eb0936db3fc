/* A Java method's name, source file and lines. */
#pragma once

#include "agentd/runtime/hotspot/jvm.h"

/* In place of an index into bytecode. */
#define NO_BYTECODE UINT16_MAX

struct method {
    uint64_t checked_ns;
    const struct java_class *holder;
    uint64_t code; /* where its bytecode is */
    uint16_t code_size, name_index;
    uint32_t lines_size;
    const char *name;
    uint8_t lines[]; /* compressed, as HotSpot has them */
};

/* What a Method pointer stands for at the time of the sample; NULL if that is no method. */
const struct method *method_at(struct jvm *jvm, uint64_t address);
struct frame method_frame(struct jvm *jvm, const struct method *method, uint16_t bytecode,
                          bool inlined);
