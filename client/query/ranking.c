#include "client/query/ranking.h"

/* A depth-first walk that needs no stack, as a tree may be very deep. CALL_ROOT means none. */
struct link {
    uint32_t child, sibling;
};

static void link_call(struct link *links, const struct call_tree *tree, uint32_t call)
{
    struct link *parent = &links[tree->calls.items[call].parent];
    links[call].sibling = parent->child;
    parent->child = call;
}

static int descending(double a, double b)
{
    return (a < b) - (a > b);
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct ranked *a = left, *b = right;
    const struct frame *frames = context;
    return descending(a->self, b->self) ?: descending(a->total + a->wait_s, b->total + b->wait_s)
           ?: strcmp(frames[a->frame].function, frames[b->frame].function)
                                              ?: descending(b->frame, a->frame);
}

struct ranking ranking_by_frame(const struct call_tree *tree)
{
    const struct call *calls = tree->calls.items;
    struct ranking ranking = {0};
    VEC_RESERVE(&ranking.rows, tree->frames.count);
    for (uint32_t frame = 0; frame < tree->frames.count; frame++)
        VEC_PUSH(&ranking.rows, {.frame = frame, .inlined = true});
    AUTO_FREE struct link *links = xcalloc(tree->calls.count, sizeof(*links));
    for (uint32_t call = 1; call < tree->calls.count; call++)
        link_call(links, tree, call);

    AUTO_FREE uint32_t *on_stack = xcalloc(tree->frames.count, sizeof(*on_stack));
    for (uint32_t at = links[CALL_ROOT].child; at != CALL_ROOT;) {
        struct ranked *row = &ranking.rows.items[calls[at].frame];
        row->self += calls[at].self;
        row->inlined &= calls[at].inlined;
        row->self_wait_s += calls[at].self_wait_s;
        if (!on_stack[calls[at].frame]++) {
            row->total += calls[at].total;
            row->wait_s += calls[at].wait_s;
        }
        uint32_t next = links[at].child;
        for (; !next && at != CALL_ROOT; at = calls[at].parent) {
            on_stack[calls[at].frame]--;
            next = links[at].sibling;
        }
        at = next;
    }
    qsort_r(ranking.rows.items, ranking.rows.count, sizeof(*ranking.rows.items), compare_rows,
            tree->frames.items);
    return ranking;
}

struct weighed {
    double total, wait_s;
    uint32_t call;
};

/* Among equals a caller comes first, so the heaviest calls always form a tree. */
static int compare_weighed(const void *left, const void *right)
{
    const struct weighed *a = left, *b = right;
    return descending(a->total, b->total) ?: descending(a->wait_s, b->wait_s) ?: descending(b->call, a->call);
}

struct ranking ranking_top_down(const struct call_tree *tree, size_t limit, double least_share)
{
    const struct call *calls = tree->calls.items;
    AUTO_FREE struct weighed *order = xcalloc(tree->calls.count, sizeof(*order));
    size_t count = 0;
    for (uint32_t call = 1; call < tree->calls.count; call++) {
        const struct call *each = &calls[call], *root = &calls[CALL_ROOT];
        if (least_share == 0 || each->total > root->total * least_share ||
            each->wait_s > root->wait_s * least_share)
            order[count++] = (struct weighed){each->total, each->wait_s, call};
    }
    qsort(order, count, sizeof(*order), compare_weighed);
    AUTO_FREE struct link *links = xcalloc(tree->calls.count, sizeof(*links));
    for (count = MIN(count, limit); count; count--)
        link_call(links, tree, order[count - 1].call);

    struct ranking ranking = {0};
    uint32_t depth = 0;
    for (uint32_t at = links[CALL_ROOT].child; at != CALL_ROOT;) {
        const struct call *call = &calls[at];
        VEC_PUSH(&ranking.rows, {call->frame, at, depth++, call->inlined, call->self, call->total,
                                 call->self_wait_s, call->wait_s});
        uint32_t next = links[at].child;
        for (; !next && at != CALL_ROOT; at = calls[at].parent, depth--)
            next = links[at].sibling;
        at = next;
    }
    return ranking;
}

void ranking_deinit(struct ranking *ranking)
{
    VEC_DEINIT(&ranking->rows);
}
