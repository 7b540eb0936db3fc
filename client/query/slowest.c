#include "client/query/slowest.h"

#include "client/query/ranking.h"
#include "client/query/tasks.h"

struct side {
    uint64_t count;
    double seconds;
    struct selection selection;
    struct call_tree tree;
    struct ranking ranking;
};

static struct error *side_init(struct side *side, const struct query *query, double share)
{
    struct filter filter = *query->filter;
    filter.slowest = share;
    filter.metric = filter.metric ?: query->profile->has_waits ? "wall" : "cpu";
    struct query own = {query->profile, query->names, &filter};
    AUTO(task_totals_deinit) struct task_totals totals;
    TRY(task_totals_init(&totals, &own));
    VEC_FOREACH(row, &totals.rows) {
        side->count += row->count;
        side->seconds += row->total_s;
    }
    TRY(selection_init(&side->selection, &own));
    if (!side->selection.in_seconds)
        return error_new("the slowest are compared by time; for an event, use --view hotspots");
    call_tree_init(&side->tree, &own, &side->selection, GROUP_BY_FUNCTION);
    side->ranking = ranking_by_frame(&side->tree);
    return NULL;
}

static void side_deinit(struct side *side)
{
    selection_deinit(&side->selection);
    call_tree_deinit(&side->tree);
    ranking_deinit(&side->ranking);
}

static char *frame_key(const struct frame *frame)
{
    return g_strdup_printf("%x %s", frame->module, frame->function);
}

static int compare_keys(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

static int compare_rows(const void *left, const void *right)
{
    const struct contrast_row *a = left, *b = right;
    double x = a->extra_self, y = b->extra_self;
    if (x == y) {
        x = a->slow - a->usual;
        y = b->slow - b->usual;
    }
    return (x < y) - (x > y);
}

struct error *contrast_init(struct contrast *contrast, const struct query *query)
{
    *contrast = (struct contrast){0};
    AUTO(side_deinit) struct side slow = {0}, all = {0};
    TRY(side_init(&slow, query, query->filter->slowest));
    TRY(side_init(&all, query, 1));
    contrast->slow_count = slow.count;
    contrast->usual_count = all.count - slow.count;
    double slow_ones = (double)MAX(slow.count, 1), others = (double)MAX(contrast->usual_count, 1);
    contrast->slow_s = slow.seconds / slow_ones;
    contrast->usual_s = MAX(all.seconds - slow.seconds, 0) / others;

    g_autoptr(GTree) in_all = g_tree_new_full(compare_keys, NULL, g_free, NULL);
    VEC_FOREACH(row, &all.ranking.rows)
        g_tree_insert(in_all, frame_key(&all.tree.frames.items[row->frame]), row);
    VEC_RESERVE(&contrast->rows, 1);
    VEC_FOREACH(row, &slow.ranking.rows) {
        struct frame frame = slow.tree.frames.items[row->frame];
        g_autofree char *key = frame_key(&frame);
        const struct ranked *whole = g_tree_lookup(in_all, key) ?: row;
        struct contrast_row each = {
            frame,
            row->self,
            row->total,
            row->total / slow_ones,
            MAX(whole->total - row->total, 0) / others,
            MAX(row->self / slow_ones - (whole->self - row->self) / others, 0)};
        if (each.slow > each.usual || each.extra_self > 0)
            VEC_PUSH(&contrast->rows, each);
    }
    qsort(contrast->rows.items, contrast->rows.count, sizeof(*contrast->rows.items), compare_rows);
    return NULL;
}

void contrast_deinit(struct contrast *contrast)
{
    VEC_DEINIT(&contrast->rows);
}
