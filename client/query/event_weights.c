#include "client/query/event_weights.h"

struct event_stack {
    size_t event;
    double weight;
};

typedef VEC(struct event_stack) event_stacks;

/* Appends the stacks that waited to the selection, with no weight there. */
static struct error *select_waits(struct weighed_tree *weighed, struct query query)
{
    struct filter filter = *query.filter;
    filter.metric = "wait";
    query.filter = &filter;
    AUTO(selection_deinit) struct selection selection;
    TRY(selection_init(&selection, &query));
    VEC_FOREACH(stack, &selection.stacks)
        VEC_PUSH(&weighed->selection.stacks,
                 {.process = stack->process, .node = stack->node, .wait_s = stack->weight});
    return NULL;
}

/* Appends each event's stacks to the selection, with no weight there. */
static struct error *select_events(struct weighed_tree *weighed, struct query query,
                                   event_stacks *stacks)
{
    struct filter filter = *query.filter;
    query.filter = &filter;
    for (size_t event = 0; event < weighed->event_count; event++) {
        filter.metric = query.profile->metrics.items[METRIC_FIRST_EVENT + event].name;
        AUTO(selection_deinit) struct selection selection;
        TRY(selection_init(&selection, &query));
        weighed->event_totals[event] = selection.total;
        VEC_FOREACH(stack, &selection.stacks) {
            VEC_PUSH(&weighed->selection.stacks, {.process = stack->process, .node = stack->node});
            VEC_PUSH(stacks, {event, stack->weight});
        }
    }
    return NULL;
}

static void weigh(struct weighed_tree *weighed, const event_stacks *stacks,
                  enum event_weighing weighing)
{
    const struct call_tree *tree = &weighed->tree;
    size_t count = weighed->event_count;
    double *events = weighed->events = xcalloc(
        (weighing == WEIGH_CALLS ? tree->calls.count : tree->frames.count) * count, sizeof(double));
    const uint32_t *leaf = tree->leaves + (weighed->selection.stacks.count - stacks->count);
    VEC_FOREACH(stack, stacks) {
        size_t id = weighing == WEIGH_CALLS ? *leaf : tree->calls.items[*leaf].frame;
        events[id * count + stack->event] += stack->weight;
        leaf++;
    }
    for (size_t id = tree->calls.count - 1; weighing == WEIGH_CALLS && id != CALL_ROOT; id--) {
        for (size_t event = 0; event < count; event++)
            events[tree->calls.items[id].parent * count + event] += events[id * count + event];
    }
}

struct error *weighed_tree_init(struct weighed_tree *weighed, const struct query *query,
                                enum grouping grouping, enum event_weighing weighing)
{
    size_t count = query->profile->metrics.count - METRIC_FIRST_EVENT;
    *weighed =
        (struct weighed_tree){.event_count = count, .event_totals = xcalloc(count, sizeof(double))};
    TRY(selection_init(&weighed->selection, query));
    if (query->profile->has_waits && weighed->selection.in_seconds)
        TRY(select_waits(weighed, *query));
    event_stacks stacks = {0};
    struct error *error = select_events(weighed, *query, &stacks);
    if (!error) {
        call_tree_init(&weighed->tree, query, &weighed->selection, grouping);
        weigh(weighed, &stacks, weighing);
    }
    VEC_DEINIT(&stacks);
    return error;
}

void weighed_tree_deinit(struct weighed_tree *weighed)
{
    selection_deinit(&weighed->selection);
    call_tree_deinit(&weighed->tree);
    free(weighed->event_totals);
    free(weighed->events);
}
