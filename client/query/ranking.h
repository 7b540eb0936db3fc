/* The two ways to read a call tree as rows: by frame, and call by call. */
#pragma once

#include "client/query/call_tree.h"

struct ranked {
    uint32_t frame;
    uint32_t call; /* in a top-down ranking */
    uint32_t depth;
    bool inlined; /* wherever it was seen */
    double self, total;
    double self_wait_s, wait_s;
};

struct ranking {
    VEC(struct ranked) rows;
};

/* For each call, the nearest of its callers that has the same frame, or CALL_ROOT. For free(). */
uint32_t *call_tree_recursion(const struct call_tree *tree);

/* A row for each frame, by self weight. A total counts a stack once however often it recurses. */
struct ranking ranking_by_frame(const struct call_tree *tree);
/* A row for each call, behind its caller and its heavier siblings: at most the `limit` heaviest,
 * and none with less than `least_share` of both the weight and the waiting. */
struct ranking ranking_top_down(const struct call_tree *tree, size_t limit, double least_share);
/* The same for any tree. `by_self` is for one in which no self weight exceeds its parent's. */
struct ranking ranking_of_calls(const call_list *list, size_t limit, double least_share,
                                bool by_self);
void ranking_deinit(struct ranking *ranking);
