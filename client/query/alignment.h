/* Sets the lines, or the instructions, of two builds of a function side by side. */
#pragma once

#include "client/query/annotation.h"

#define UNPAIRED UINT32_MAX

enum likeness {
    LIKENESS_SAME,
    LIKENESS_CHANGED, /* such as the same operation on other registers */
    LIKENESS_REMOVED,
    LIKENESS_ADDED,
};

struct pair {
    uint32_t base, new; /* indexes; one of them may be UNPAIRED */
    enum likeness likeness;
};

/* Each item of each side is in one pair, in order. */
struct alignment {
    VEC(struct pair) pairs;
};

struct alignment align_lines(const struct annotation *base, const struct annotation *new);
struct alignment align_instructions(const struct annotation *base, const struct annotation *new);
void alignment_deinit(struct alignment *alignment);
