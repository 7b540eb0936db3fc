/* A selection's call tree, taken apart by process name. */
#pragma once

#include "client/query/call_tree.h"

struct branch {
    uint32_t parent; /* always a lower id */
    uint32_t call;   /* CALL_ROOT for a process, and for the root */
    const char *process;
    double self, total;
};

#define BRANCH_ROOT 0 /* its children are the processes */

struct process_tree {
    struct call_tree calls;
    VEC(struct branch) branches;
};

void process_tree_init(struct process_tree *tree, const struct query *query,
                       const struct selection *selection);
void process_tree_deinit(struct process_tree *tree);

/* Not for a process or the root. */
static inline const struct frame *branch_frame(const struct process_tree *tree,
                                               const struct branch *branch)
{
    return &tree->calls.frames.items[tree->calls.calls.items[branch->call].frame];
}
