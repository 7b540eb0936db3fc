/* A selection's stacks with their addresses turned into frames, merged into one weighted tree. */
#pragma once

#include "client/query/selection.h"

/* What makes two frames the same. These can be or-ed together. */
enum grouping {
    GROUP_BY_MODULE = 1,
    GROUP_BY_NAME = 2,
    GROUP_BY_KIND = 4,
    GROUP_BY_FILE = 8 | GROUP_BY_MODULE,
    GROUP_BY_LINE = 16 | GROUP_BY_FILE,
    /* Inlined copies count as the function itself, and modules as their kin. */
    GROUP_BY_FUNCTION = GROUP_BY_NAME | GROUP_BY_MODULE,
    GROUP_BY_LABEL = GROUP_BY_NAME | GROUP_BY_KIND,
};

static inline bool grouping_has(enum grouping grouping, enum grouping part)
{
    return (grouping & part) == part;
}

enum frame_kind {
    FRAME_NATIVE,
    FRAME_INLINED,
    FRAME_KERNEL,
    FRAME_JIT
};

/* Of its frames that are not inlined. */
enum frame_kind module_frame_kind(const struct module *module);

#define NO_MODULE UINT32_MAX

/* What the grouping ignores is that of the first address seen. */
struct frame {
    const char *function;
    uint32_t module; /* NO_MODULE for [kernel], [unsampled], [truncated] and [unknown] */
    enum frame_kind kind;
    uint32_t file, line; /* as in struct name */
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

typedef VEC(struct call) call_list;

struct call_tree {
    VEC(struct frame) frames;
    call_list calls;
    uint32_t *leaves; /* the innermost call of each of the selection's stacks */
};

void call_tree_init(struct call_tree *tree, const struct query *query,
                    const struct selection *selection, enum grouping grouping);
void call_tree_deinit(struct call_tree *tree);

/* The call of `frame` under `parent`, which is added if `known` has none. */
uint32_t call_list_add(call_list *calls, struct map *known, uint32_t parent, uint32_t frame,
                       bool inlined);
/* Sets the totals, from the calls' own weights. */
void call_list_add_up(call_list *calls);
