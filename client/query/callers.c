#include "client/query/callers.h"

#include "client/query/ranking.h"

/* One call of a wanted function, whose stack has been followed outwards as far as `at`. */
struct climb {
    uint32_t origin, at;
    uint32_t place; /* in the new list */
};

struct inverter {
    const struct call *calls;
    const struct inversion *inversion;
    struct nested {
        double total, wait_s; /* under later calls of the same frame */
    } * nested;
    VEC(struct climb) climbs;
    call_list *list;
    double least, least_wait_s;
};

static struct nested *find_nested(const struct call_tree *tree)
{
    struct nested *nested = xcalloc(tree->calls.count, sizeof(*nested));
    AUTO_FREE uint32_t *outer = call_tree_recursion(tree);
    for (size_t id = 1; id < tree->calls.count; id++) {
        nested[outer[id]].total += tree->calls.items[id].total;
        nested[outer[id]].wait_s += tree->calls.items[id].wait_s;
    }
    return nested;
}

static void add_weights(const struct inverter *inverter, struct call *to, uint32_t origin)
{
    const struct call *from = &inverter->calls[origin];
    to->self += from->self;
    to->self_wait_s += from->self_wait_s;
    to->total += MAX(from->total - inverter->nested[origin].total, from->self);
    to->wait_s += MAX(from->wait_s - inverter->nested[origin].wait_s, from->self_wait_s);
}

static void add_level(struct inverter *inverter)
{
    AUTO(map_deinit) struct map known = {0};
    VEC_FOREACH(climb, &inverter->climbs) {
        const struct call *call = &inverter->calls[climb->at];
        climb->place =
            call_list_add(inverter->list, &known, climb->place, call->frame, call->inlined);
        add_weights(inverter, &inverter->list->items[climb->place], climb->origin);
    }
}

static double weight_of(const struct inverter *inverter, const struct call *call)
{
    return inverter->inversion->by_self ? call->self : call->total;
}

static int descending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a < b) - (a > b);
}

/* No caller outweighs its callee, so nothing below the lightest of the heaviest can be shown. */
static void raise_bar(struct inverter *inverter)
{
    size_t count = inverter->list->count - 1;
    AUTO_FREE double *weights = xcalloc(count, sizeof(*weights));
    for (size_t i = 0; i < count; i++)
        weights[i] = weight_of(inverter, &inverter->list->items[i + 1]);
    qsort(weights, count, sizeof(*weights), descending);
    inverter->least = MAX(inverter->least, weights[inverter->inversion->limit - 1]);
    if (inverter->least > 0)
        inverter->least_wait_s = G_MAXDOUBLE;
}

static void step_outwards(struct inverter *inverter, const uint32_t *caller)
{
    size_t kept = 0;
    VEC_FOREACH(climb, &inverter->climbs) {
        const struct call *place = &inverter->list->items[climb->place];
        double wait_s = inverter->inversion->by_self ? place->self_wait_s : place->wait_s;
        if (weight_of(inverter, place) <= inverter->least && wait_s <= inverter->least_wait_s)
            continue;
        climb->at = caller[climb->at];
        if (climb->at != CALL_ROOT)
            inverter->climbs.items[kept++] = *climb;
    }
    inverter->climbs.count = kept;
}

void callers_of(const struct call_tree *tree, const struct inversion *inversion, call_list *callers)
{
    const struct call *calls = tree->calls.items;
    AUTO_FREE struct nested *nested = find_nested(tree);
    struct inverter inverter = {
        .calls = calls, .inversion = inversion, .nested = nested, .list = callers};
    AUTO_FREE uint32_t *caller = xcalloc(tree->calls.count, sizeof(*caller));
    struct call root = inversion->wanted ? (struct call){0} : calls[CALL_ROOT];
    for (uint32_t id = 1; id < tree->calls.count; id++) {
        uint32_t parent = calls[id].parent;
        caller[id] = parent && calls[parent].frame == calls[id].frame ? caller[parent] : parent;
        if (!inversion->wanted || inversion->wanted[calls[id].frame])
            VEC_PUSH(&inverter.climbs, {id, id, CALL_ROOT});
        if (inversion->wanted && inversion->wanted[calls[id].frame])
            add_weights(&inverter, &root, id);
    }
    VEC_PUSH(callers, root);
    inverter.least = root.total * inversion->least_share;
    inverter.least_wait_s = root.wait_s * inversion->least_share;
    for (size_t enough = inversion->limit; inverter.climbs.count;) {
        add_level(&inverter);
        if (callers->count > enough) {
            raise_bar(&inverter);
            enough = 2 * callers->count;
        }
        step_outwards(&inverter, caller);
    }
    VEC_DEINIT(&inverter.climbs);
}

void callees_of(const struct call_tree *tree, const bool *wanted, call_list *callees)
{
    VEC_PUSH(callees, {0});
    AUTO(map_deinit) struct map known = {0};
    AUTO_FREE uint32_t *place = xcalloc(tree->calls.count, sizeof(*place));
    for (uint32_t frame = 0; frame < tree->frames.count; frame++) {
        for (size_t id = 1; wanted[frame] && id < tree->calls.count; id++) {
            const struct call *call = &tree->calls.items[id];
            uint32_t parent = call->frame == frame ? CALL_ROOT : place[call->parent];
            place[id] = CALL_ROOT;
            if (call->frame != frame && parent == CALL_ROOT)
                continue;
            place[id] = call_list_add(callees, &known, parent, call->frame, call->inlined);
            callees->items[place[id]].self += call->self;
            callees->items[place[id]].self_wait_s += call->self_wait_s;
        }
    }
    call_list_add_up(callees);
}
