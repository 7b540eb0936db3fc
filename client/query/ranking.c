#include "client/query/ranking.h"

/* A depth-first walk that needs no stack, as a tree may be very deep. CALL_ROOT means none. */
struct link {
    uint32_t child, sibling;
};

static void link_call(struct link *links, const struct call *calls, uint32_t call)
{
    struct link *parent = &links[calls[call].parent];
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

uint32_t *call_tree_recursion(const struct call_tree *tree)
{
    const struct call *calls = tree->calls.items;
    AUTO_FREE struct link *links = xcalloc(tree->calls.count, sizeof(*links));
    for (uint32_t call = 1; call < tree->calls.count; call++)
        link_call(links, calls, call);

    uint32_t *outer = xcalloc(tree->calls.count, sizeof(*outer));
    AUTO_FREE uint32_t *innermost = xcalloc(tree->frames.count, sizeof(*innermost));
    for (uint32_t at = links[CALL_ROOT].child; at != CALL_ROOT;) {
        outer[at] = innermost[calls[at].frame];
        innermost[calls[at].frame] = at;
        uint32_t next = links[at].child;
        for (; !next && at != CALL_ROOT; at = calls[at].parent) {
            innermost[calls[at].frame] = outer[at];
            next = links[at].sibling;
        }
        at = next;
    }
    return outer;
}

struct ranking ranking_by_frame(const struct call_tree *tree)
{
    struct ranking ranking = {0};
    VEC_RESERVE(&ranking.rows, tree->frames.count);
    for (uint32_t frame = 0; frame < tree->frames.count; frame++)
        VEC_PUSH(&ranking.rows, {.frame = frame, .inlined = true});
    AUTO_FREE uint32_t *outer = call_tree_recursion(tree);
    for (size_t id = 1; id < tree->calls.count; id++) {
        const struct call *call = &tree->calls.items[id];
        struct ranked *row = &ranking.rows.items[call->frame];
        row->self += call->self;
        row->inlined &= call->inlined;
        row->self_wait_s += call->self_wait_s;
        if (outer[id] == CALL_ROOT) {
            row->total += call->total;
            row->wait_s += call->wait_s;
        }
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

struct ranking ranking_of_calls(const call_list *list, size_t limit, double least_share,
                                bool by_self)
{
    const struct call *calls = list->items, *root = &calls[CALL_ROOT];
    AUTO_FREE struct weighed *order = xcalloc(list->count, sizeof(*order));
    size_t count = 0;
    for (uint32_t call = 1; call < list->count; call++) {
        struct weighed each = {by_self ? calls[call].self : calls[call].total,
                               by_self ? calls[call].self_wait_s : calls[call].wait_s, call};
        if (least_share == 0 || each.total > root->total * least_share ||
            each.wait_s > root->wait_s * least_share)
            order[count++] = each;
    }
    qsort(order, count, sizeof(*order), compare_weighed);
    AUTO_FREE struct link *links = xcalloc(list->count, sizeof(*links));
    for (count = MIN(count, limit); count; count--)
        link_call(links, calls, order[count - 1].call);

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

struct ranking ranking_top_down(const struct call_tree *tree, size_t limit, double least_share)
{
    return ranking_of_calls(&tree->calls, limit, least_share, false);
}

void ranking_deinit(struct ranking *ranking)
{
    VEC_DEINIT(&ranking->rows);
}
