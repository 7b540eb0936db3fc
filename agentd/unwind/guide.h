/* How a later stage takes part in a walk, with what it knows of a language runtime. */
#pragma once

#include "agentd/unwind/unwind.h"
#include "agentd/unwind/walk.h"

/* From a step: the unwinder is to find the caller, and to name the frame unless one was added. */
#define GUIDE_PASS ((Pb__StackEnd)(STEPPED + 1))

struct native_frame {
    struct frame frame;
    struct registers registers; /* in that frame: only those marked as known hold */
    uint64_t end;               /* it spans from its stack pointer to here; 0 if it is the last */
};

/* Either may be NULL. They add to the walk's output. */
struct unwind_guide {
    /* For generated code, and for code that no unwind table covers. */
    Pb__StackEnd (*step)(struct unwind_guide *guide, struct walk *walk);
    /* For native frames, after the step and before the frame is added. False leaves it out. */
    bool (*beside)(struct unwind_guide *guide, struct walk *walk, const struct native_frame *frame);
};

/* Moves the walk to its caller by a rule of the guide's. */
Pb__StackEnd unwind_step_by(struct walk *walk, const struct rule *rule);

static inline bool unwind_output_add(struct unwind_output *output, struct frame frame)
{
    if (output->count == UNWIND_FRAME_LIMIT)
        return false;
    output->frames[output->count++] = frame;
    return true;
}
