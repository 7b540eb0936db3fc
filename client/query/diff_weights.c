/* Adds up each run's weight by item. All that does not depend on the run is worked out once. */
#include "client/query/diff_frames.h"

#include <math.h>

/* How long a wait lasted is exact, but where it was is looked at only this often. */
#define LONGEST_WAIT_PERIOD_S 0.02

/* A node whose callers do not have that item, so that its weight counts in the item's total. */
struct outermost {
    uint32_t node, item;
};

struct weighing {
    const struct diff_frames *frames;
    const struct profile *profile;
    const struct node_items *nodes;
    struct items *items;
    enum side side;
    VEC(struct outermost) outermost;
    double *by_node, *self, *total; /* of one run */
    double *mean;                   /* each node's own over all runs, or NULL */
};

static void weighing_deinit(struct weighing *weighing)
{
    VEC_DEINIT(&weighing->outermost);
    free(weighing->by_node);
    free(weighing->self);
    free(weighing->total);
}

/* A walk that needs no stack, as stacks may be very deep. */
static void find_outermost(struct weighing *weighing)
{
    const struct node *nodes = weighing->profile->nodes.items;
    const uint32_t *ids = weighing->nodes->ids.items;
    const struct item_run *runs = weighing->nodes->of_node;
    uint32_t count = (uint32_t)weighing->profile->nodes.count;
    AUTO_FREE struct link {
        uint32_t child, sibling;
    } *links = xcalloc(count, sizeof(*links));
    for (uint32_t id = 1; id < count; id++) {
        struct link *parent = &links[id < NODE_FIRST_FRAME ? 0 : nodes[id].parent];
        links[id].sibling = parent->child;
        parent->child = id;
    }
    AUTO_FREE uint32_t *on_stack = xcalloc(weighing->items->list.count, sizeof(*on_stack));
    VEC_PUSH(&weighing->outermost, {0, ids[0]});
    for (uint32_t at = links[0].child; at;) {
        for (uint32_t i = runs[at].first; i < runs[at].first + runs[at].count; i++) {
            if (!on_stack[ids[i]]++)
                VEC_PUSH(&weighing->outermost, {at, ids[i]});
        }
        uint32_t next = links[at].child;
        for (; !next && at; at = at < NODE_FIRST_FRAME ? 0 : nodes[at].parent) {
            for (uint32_t i = 0; i < runs[at].count; i++)
                on_stack[ids[runs[at].first + i]]--;
            next = links[at].sibling;
        }
        at = next;
    }
}

static bool is_in_kernel(const struct profile *profile, uint32_t node)
{
    if (node < NODE_FIRST_FRAME)
        return false;
    uint32_t module = profile->locations.items[profile->nodes.items[node].location].module;
    return profile->modules.items[module].kind == PB__MODULE_KIND__MODULE_KIND_KERNEL;
}

/* Sets `self` and `total`. */
static void add_up(struct weighing *weighing, const struct selection *selection, double scale,
                   double *mean)
{
    const struct profile *profile = weighing->profile;
    double *by_node = memset(weighing->by_node, 0, profile->nodes.count * sizeof(double));
    memset(weighing->self, 0, weighing->items->list.count * sizeof(double));
    memset(weighing->total, 0, weighing->items->list.count * sizeof(double));
    double runs = (double)weighing->frames->runs->sides[weighing->side].list.count;
    VEC_FOREACH(stack, &selection->stacks) {
        bool hidden = weighing->frames->one_kernel && is_in_kernel(profile, stack->node);
        uint32_t node = hidden ? NODE_KERNEL : stack->node;
        struct item_run run = weighing->nodes->of_node[node];
        weighing->self[weighing->nodes->ids.items[run.first + run.count - 1]] +=
            stack->weight * scale;
        by_node[node] += stack->weight * scale;
        if (mean)
            mean[node] += stack->weight * scale / runs;
    }
    for (size_t id = profile->nodes.count - 1; id >= NODE_FIRST_FRAME; id--) {
        if (profile->nodes.items[id].parent)
            by_node[profile->nodes.items[id].parent] += by_node[id];
    }
    VEC_FOREACH(outermost, &weighing->outermost)
        weighing->total[outermost->item] += by_node[outermost->node];
}

static struct error *add_weights(struct weighing *weighing, const struct query *query, double scale)
{
    struct items *items = weighing->items;
    struct whole *whole = &items->wholes[weighing->side];
    AUTO(selection_deinit) struct selection selection;
    TRY(selection_init(&selection, query));
    whole->metric = selection.metric;
    whole->in_seconds = selection.in_seconds;
    add_up(weighing, &selection, scale, weighing->mean);
    for (size_t i = 0; i < items->list.count; i++) {
        moments_add(&items->list.items[i].sides[weighing->side].self, weighing->self[i]);
        moments_add(&items->list.items[i].sides[weighing->side].total, weighing->total[i]);
    }
    moments_add(&whole->all.total, selection.total * scale);
    whole->samples += selection.samples;
    whole->unsampled += weighing->by_node[NODE_UNSAMPLED] + weighing->by_node[NODE_HIDDEN];
    for (uint32_t node = 1; node < NODE_KERNEL; node++)
        whole->truncated += weighing->by_node[node];
    VEC_FOREACH(stack, &selection.stacks)
        whole->period += stack->samples ? stack->weight * scale : 0;
    return NULL;
}

static struct error *add_waits(struct weighing *weighing, const struct query *query, double scale)
{
    struct items *items = weighing->items;
    AUTO(selection_deinit) struct selection selection;
    TRY(selection_init(&selection, query));
    add_up(weighing, &selection, scale, NULL);
    for (size_t i = 0; i < items->list.count; i++) {
        items->list.items[i].sides[weighing->side].self_wait_s += weighing->self[i];
        items->list.items[i].sides[weighing->side].wait_s += weighing->total[i];
    }
    items->wholes[weighing->side].all.wait_s += selection.total * scale;
    return NULL;
}

static struct error *conclude(struct whole *whole, const struct side_runs *side)
{
    const struct filter *filter = side->query->filter;
    bool of_waits = whole->in_seconds && !g_str_equal(whole->metric, "cpu");
    if (whole->all.total.sum <= 0 || (!whole->samples && !of_waits))
        return error_new("it has no %s samples that pass the filters; widen them, or record for "
                         "longer",
                         whole->metric);
    whole->period /= (double)MAX(whole->samples, 1);
    if (of_waits)
        whole->period = fmin(whole->period, LONGEST_WAIT_PERIOD_S * side->list.items->scale);
    whole->is_exact = whole->in_seconds && !filter->focus && !filter->modules && !filter->tasks &&
                      !filter->slowest && !filter->cpus.count;
    return NULL;
}

static struct error *weigh_runs(struct weighing *weighing)
{
    const struct side_runs *side = &weighing->frames->runs->sides[weighing->side];
    struct whole *whole = &weighing->items->wholes[weighing->side];
    whole->has_waits = true;
    MAP_FOREACH(slot, &side->streams)
        whole->has_waits &= weighing->profile->streams.items[map_key(slot)].has_waits;
    weighing->by_node = xcalloc(weighing->profile->nodes.count, sizeof(double));
    weighing->self = xcalloc(weighing->items->list.count, sizeof(double));
    weighing->total = xcalloc(weighing->items->list.count, sizeof(double));
    find_outermost(weighing);
    VEC_FOREACH(run, &side->list) {
        struct filter filter;
        struct query query = query_of_streams(side->query, &run->streams, &filter);
        TRY(add_weights(weighing, &query, run->scale));
        filter.metric = "wait";
        if (whole->has_waits)
            TRY(add_waits(weighing, &query, run->scale));
    }
    return conclude(whole, side);
}

/* It writes only to its own side of the items. */
static void *weigh_side(void *context)
{
    struct weighing *weighing = context;
    return error_wrap(weigh_runs(weighing), "%s cannot be compared", side_name(weighing->side));
}

struct error *diff_frames_weigh(struct diff_frames *frames, bool of_lines)
{
    struct node_items lines[SIDES] = {0};
    struct weighing sides[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        const struct profile *profile = frames->runs->sides[side].query->profile;
        struct node_items *nodes = of_lines ? &lines[side] : &frames->nodes[side];
        diff_frames_match(frames, side, of_lines, nodes);
        sides[side] = (struct weighing){
            frames, profile, nodes, of_lines ? &frames->lines : &frames->functions, .side = side};
        if (!of_lines)
            sides[side].mean = frames->weights[side] =
                xcalloc(profile->nodes.count, sizeof(double));
    }
    struct error *error = both_at_once(weigh_side, &sides[SIDE_BASE], &sides[SIDE_NEW]);
    for (enum side side = 0; side < SIDES; side++) {
        weighing_deinit(&sides[side]);
        node_items_deinit(&lines[side]);
    }
    if (!error && of_lines)
        items_follow_moved_lines(&frames->lines, frames->rebuilt.items);
    return error;
}
