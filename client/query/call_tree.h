/* A selection's stacks with their addresses turned into frames, merged into one weighted tree. */
#pragma once

#include "client/query/selection.h"

/* What makes two frames the same. */
enum grouping {
    GROUP_BY_FUNCTION, /* name and module's kin; inlined copies count as the function itself */
    GROUP_BY_LABEL,    /* name and kind, whatever the module */
    GROUP_BY_MODULE,
};

enum frame_kind {
    FRAME_NATIVE,
    FRAME_INLINED,
    FRAME_KERNEL,
    FRAME_JIT
};

#define NO_MODULE UINT32_MAX

/* What the grouping ignores is that of the first address seen. */
struct frame {
    const char *function;
    uint32_t module; /* NO_MODULE for [kernel], [unsampled], [truncated] and [unknown] */
    enum frame_kind kind;
};

/*
 * For each module, the first that has its path or its content: the same program or library on
 * another host, in another run or after a rebuild. For free().
 */
uint32_t *module_kin(const struct profile *profile);

struct call {
    uint32_t parent; /* always a lower id */
    uint32_t frame : 31;
    uint32_t inlined : 1; /* at every address that it stands for */
    double self, total;
    double self_wait_s, wait_s;
};

#define CALL_ROOT 0 /* has no frame, and is its own parent */

struct call_tree {
    VEC(struct frame) frames;
    VEC(struct call) calls;
    uint32_t *leaves; /* the innermost call of each of the selection's stacks */
};

void call_tree_init(struct call_tree *tree, const struct query *query,
                    const struct selection *selection, enum grouping grouping);
void call_tree_deinit(struct call_tree *tree);
