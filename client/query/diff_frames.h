/* A diff's parts: the functions and lines of both sides' stacks, matched and weighed. */
#pragma once

#include "client/query/diff_items.h"
#include "client/query/module_pairs.h"

/* What each of a side's nodes stands for: the items from `first`, outermost first. */
struct node_items {
    struct item_run {
        uint32_t first, count;
    } * of_node;
    VEC(uint32_t) ids;
};

struct diff_frames {
    const struct runs *runs;
    struct module_pairs modules;
    bool one_kernel;      /* only one side can see into the kernel, so neither does */
    bool other_processor; /* so the C library may have chosen other variants of its functions */
    struct items functions, lines;
    VEC(bool) rebuilt; /* by function */
    GHashTable *ids;   /* a function's module and name -> its item, plus 1 */
    struct map line_ids;
    GStringChunk *strings;
    struct node_items nodes[SIDES]; /* functions */
    double *weights[SIDES];         /* each node's own, as a mean */
};

struct diff_frames *diff_frames_create(const struct runs *runs);
/* Accepts NULL. */
void diff_frames_destroy(struct diff_frames *frames);
/* Adds that side's functions, or else its lines, to the items. */
void diff_frames_match(struct diff_frames *frames, enum side side, bool of_lines,
                       struct node_items *nodes);
void node_items_deinit(struct node_items *nodes);

/* Fills in the functions, or else the lines. Fails if a side lacks the metric or is empty. */
MUST_USE struct error *diff_frames_weigh(struct diff_frames *frames, bool of_lines);
