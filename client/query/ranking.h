/* The two ways to read a call tree as rows: by frame, and from the top down. */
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

/* A row for each frame, by self weight. A total counts a stack once however often it recurses. */
struct ranking ranking_by_frame(const struct call_tree *tree);
/* A row for each call, behind its caller and its heavier siblings: at most the `limit` heaviest,
 * and none with less than `least_share` of both the weight and the waiting. */
struct ranking ranking_top_down(const struct call_tree *tree, size_t limit, double least_share);
void ranking_deinit(struct ranking *ranking);
