#include "client/query/selection.h"

#include "client/query/own_code.h"
#include "client/query/tasks.h"

/* Most nodes are sampled in one process only, so a node has a cell and the rest go to a map. */
struct cell {
    double weight;
    uint32_t process; /* an index into `processes`, plus 1; 0 if the cell is unused */
    uint32_t samples;
};

struct tally {
    const struct filter *filter;
    uint32_t *thread_process; /* as in a cell; 0 if the thread is filtered out */
    VEC(const char *) processes;
    struct task_cover tasks;
    struct cell *cells;
    struct map overflow; /* (process, node) to an index into `extra`, plus 1 */
    VEC(struct extra_cell) extra;
    bool by_thread_alone;    /* no other filter looks at single samples */
    double sampled, squares; /* sums of the weights of real samples */
};

struct extra_cell {
    struct cell cell;
    uint32_t node;
};

static void tally_deinit(struct tally *tally)
{
    free(tally->thread_process);
    VEC_DEINIT(&tally->processes);
    task_cover_deinit(&tally->tasks);
    free(tally->cells);
    map_deinit(&tally->overflow);
    VEC_DEINIT(&tally->extra);
}

const char *special_node_name(uint32_t node)
{
    switch (node) {
    case PB__STACK_END__STACK_END_WHOLE:
        return "[unknown]";
    case NODE_KERNEL:
        return "[kernel]";
    case NODE_UNSAMPLED:
        return "[unsampled]";
    case NODE_RUNNABLE:
        return "[waiting for a CPU]";
    case NODE_HIDDEN:
        return "[hidden]";
    default:
        return "[truncated]";
    }
}

static void choose_threads(struct tally *tally, const struct profile *profile)
{
    AUTO(map_deinit) struct map numbers = {0};
    tally->thread_process = xcalloc(profile->threads.count, sizeof(*tally->thread_process));
    for (size_t i = 0; i < profile->threads.count; i++) {
        const struct thread *thread = &profile->threads.items[i];
        if (!filter_takes_thread(tally->filter, thread))
            continue;
        struct map_slot *slot = map_put(&numbers, (uintptr_t)thread->process);
        if (!slot->number) {
            VEC_PUSH(&tally->processes, thread->process);
            slot->number = tally->processes.count;
        }
        tally->thread_process[i] = (uint32_t)slot->number;
    }
    const struct filter *filter = tally->filter;
    tally->by_thread_alone = !filter->begin_us && !filter->end_us && !filter->cpus.count &&
                             !filter->tasks && !filter->slowest;
}

static struct cell *cell_for(struct tally *tally, uint32_t process, uint32_t node)
{
    struct cell *cell = &tally->cells[node];
    if (cell->process && cell->process != process) {
        struct map_slot *slot = map_put(&tally->overflow, (uint64_t)process << 32 | node);
        if (!slot->number) {
            VEC_PUSH(&tally->extra, {.node = node});
            slot->number = tally->extra.count;
        }
        cell = &tally->extra.items[slot->number - 1].cell;
    }
    cell->process = process;
    return cell;
}

static const struct wait *wait_of(const struct profile *profile, const struct sample *sample)
{
    return &profile->waits.items[sample - profile->metrics.items[METRIC_WAIT].samples.items];
}

/* A wait lasts, so only a share of it may be between two times. */
static double share_between(const struct profile *profile, const struct sample *sample,
                            uint64_t begin_us, uint64_t end_us)
{
    uint64_t time_us = sample->time_us, span_us = MAX(wait_of(profile, sample)->span_us, 1);
    uint64_t from_us = MAX(time_us, begin_us), to_us = MIN(time_us + span_us, end_us);
    return from_us < to_us ? (double)(to_us - from_us) / (double)span_us : 0;
}

static double admitted_share(const struct tally *tally, const struct profile *profile,
                             size_t metric, const struct sample *sample)
{
    const struct filter *filter = tally->filter;
    uint64_t end_us = filter->end_us ?: UINT64_MAX;
    if (!set_takes(&filter->cpus, sample->cpu))
        return 0;
    double share = sample->time_us >= filter->begin_us && sample->time_us < end_us, length_s = 0;
    if (metric == METRIC_WAIT) {
        share = sample->weight > 0 ? share_between(profile, sample, filter->begin_us, end_us) : 0;
        length_s = share * (double)wait_of(profile, sample)->span_us / 1e6;
    }
    if (share == 0 || !tally->tasks.profile)
        return share;
    if (metric == METRIC_WAIT && wait_of(profile, sample)->sightings)
        return share *
               task_cover_sighted_share(&tally->tasks, sample->thread, wait_of(profile, sample));
    return share * task_cover_share(&tally->tasks, sample->thread,
                                    MAX(filter->begin_us, (uint64_t)sample->time_us), length_s);
}

/* How much of a sample passes all the filters but those on stacks. */
static inline double admitted(const struct tally *tally, const struct profile *profile,
                              size_t metric, const struct sample *sample)
{
    if (!tally->thread_process[sample->thread])
        return 0;
    return tally->by_thread_alone && metric != METRIC_WAIT
               ? 1
               : admitted_share(tally, profile, metric, sample);
}

/* The first of a metric's samples that is of that stream or a later one. */
static const struct sample *first_of_stream(const struct profile *profile, size_t metric,
                                            uint64_t stream)
{
    const struct sample *samples = profile->metrics.items[metric].samples.items;
    size_t low = 0, high = profile->metrics.items[metric].samples.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (profile->threads.items[samples[middle].thread].stream < stream)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? samples + low : samples;
}

static void add_metric(struct tally *tally, const struct profile *profile, size_t metric)
{
    /* A diff asks for each of many runs in turn. */
    uint64_t first = tally->filter->streams.count ? UINT32_MAX : 0, last = UINT32_MAX - first;
    MAP_FOREACH(slot, &tally->filter->streams) {
        first = MIN(first, map_key(slot));
        last = MAX(last, map_key(slot));
    }
    bool condensed = profile->condensed && metric == METRIC_CPU;
    const struct sample *end = first_of_stream(profile, metric, last + 1);
    for (const struct sample *sample = first_of_stream(profile, metric, first); sample != end;
         sample++) {
        if (end - sample > SAMPLES_AHEAD)
            __builtin_prefetch(&tally->cells[sample[SAMPLES_AHEAD].node]);
        double share = admitted(tally, profile, metric, sample);
        if (share == 0)
            continue;
        struct cell *cell = cell_for(tally, tally->thread_process[sample->thread], sample->node);
        cell->weight += sample->weight * share;
        cell->samples += condensed ? (uint32_t)sample->cpu : 1;
        if (!node_is_pseudo(sample->node)) {
            tally->sampled += sample->weight;
            tally->squares += sample->weight * sample->weight;
        }
    }
}

static bool location_is_focus(const struct query *query, uint32_t location, struct map *verdicts)
{
    enum {
        UNTRIED,
        MISS,
        MATCH
    };
    size_t count;
    const struct name *names = names_at(query->names, location, &count);
    for (size_t i = 0; i < count; i++) {
        struct map_slot *verdict = map_put(verdicts, names[i].function);
        if (verdict->number == UNTRIED)
            verdict->number =
                focus_matches(query->filter->focus, names_string(query->names, names[i].function))
                    ? MATCH
                    : MISS;
        if (verdict->number == MATCH)
            return true;
    }
    return false;
}

/* For each node, whether its stack passes the focus. NULL if there is none. */
static bool *find_focus(const struct query *query)
{
    if (!query->filter->focus)
        return NULL;
    AUTO(map_deinit) struct map verdicts = {0};
    const struct profile *profile = query->profile;
    bool *focused = xcalloc(profile->nodes.count, sizeof(*focused));
    for (uint32_t id = 1; id < NODE_FIRST_FRAME; id++)
        focused[id] = focus_matches(query->filter->focus, special_node_name(id));
    for (size_t id = NODE_FIRST_FRAME; id < profile->nodes.count; id++) {
        const struct node *node = &profile->nodes.items[id];
        focused[id] = focused[node->parent] || location_is_focus(query, node->location, &verdicts);
    }
    return focused;
}

static bool is_in_modules(const struct query *query, uint32_t node)
{
    const struct profile *profile = query->profile;
    char **modules = query->filter->modules;
    if (!modules || node < NODE_FIRST_FRAME)
        return !modules || list_takes(modules, special_node_name(node), special_node_name(node));
    const struct location *location =
        &profile->locations.items[profile->nodes.items[node].location];
    const struct module *module = &profile->modules.items[location->module];
    return list_takes(modules, module->name, module->path);
}

/* Stacks that were apart in a library may be one without it. */
static void cut_back(struct selection *selection, const struct query *query)
{
    AUTO_FREE uint32_t *own = own_code_nodes(query->profile, query->names);
    AUTO(map_deinit) struct map processes = {0}, places = {0};
    size_t kept = 0;
    VEC_FOREACH(each, &selection->stacks) {
        struct selected_stack stack = *each;
        stack.node = own[stack.node];
        uint64_t process = map_id(&processes, (uintptr_t)stack.process);
        size_t at = map_id(&places, process << 32 | stack.node);
        if (at == kept) {
            selection->stacks.items[kept++] = stack;
        } else {
            selection->stacks.items[at].weight += stack.weight;
            selection->stacks.items[at].samples += stack.samples;
        }
    }
    selection->stacks.count = kept;
}

static void collect(struct selection *selection, const struct query *query,
                    const struct tally *tally)
{
    AUTO_FREE bool *focused = find_focus(query);
    size_t nodes = query->profile->nodes.count;
    for (size_t i = 0; i < nodes + tally->extra.count; i++) {
        uint32_t node = i < nodes ? (uint32_t)i : tally->extra.items[i - nodes].node;
        const struct cell *cell =
            i < nodes ? &tally->cells[i] : &tally->extra.items[i - nodes].cell;
        if (!cell->process || (focused && !focused[node]) || !is_in_modules(query, node))
            continue;
        struct selected_stack stack = {.process = tally->processes.items[cell->process - 1],
                                       .node = node,
                                       .samples = node_is_pseudo(node) ? 0 : cell->samples,
                                       .weight = cell->weight};
        VEC_PUSH(&selection->stacks, stack);
        selection->total += stack.weight;
        selection->samples += stack.samples;
    }
}

/* The range of the profile's metrics that a name stands for. */
static struct error *find_metric(const struct profile *profile, const char *name, size_t *first,
                                 size_t *last)
{
    *first = METRIC_CPU;
    *last = METRIC_WAIT;
    if (profile->has_waits && g_str_equal(name, "wall"))
        return NULL;
    g_autoptr(GString) known = g_string_new(profile->has_waits ? "wall" : "");
    for (*first = 0; *first < profile->metrics.count; ++*first) {
        const char *each = profile->metrics.items[*first].name;
        if (*first == METRIC_WAIT && !profile->has_waits)
            continue;
        *last = *first;
        if (g_str_equal(name, each))
            return NULL;
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", each);
    }
    return error_new("this result has no metric '%s'; choose from %s", name, known->str);
}

struct error *selection_init(struct selection *selection, const struct query *query)
{
    const struct profile *profile = query->profile;
    *selection = (struct selection){.metric = query->filter->metric ?: "cpu"};
    size_t first, last;
    TRY(find_metric(profile, selection->metric, &first, &last));
    selection->first_metric = first;
    selection->last_metric = last;
    selection->in_seconds = last < METRIC_FIRST_EVENT;

    AUTO(tally_deinit) struct tally tally = {.filter = query->filter};
    TRY(task_cover_init(&tally.tasks, query));
    tally.cells = xcalloc(profile->nodes.count, sizeof(*tally.cells));
    choose_threads(&tally, profile);
    for (size_t metric = first; metric <= last; metric++)
        add_metric(&tally, profile, metric);
    collect(selection, query, &tally);
    /* Where rates differ, the heavier samples decide how much a share can vary. */
    if (last != METRIC_WAIT && selection->samples && tally.sampled > 0)
        selection->grain = tally.squares / tally.sampled;
    if (query->filter->own_code)
        cut_back(selection, query);
    return NULL;
}

void selection_each(const struct query *query, size_t metric, sample_part_fn *each, void *context)
{
    const struct profile *profile = query->profile;
    AUTO_FREE bool *chosen = find_focus(query);
    AUTO(tally_deinit) struct tally tally = {.filter = query->filter};
    choose_threads(&tally, profile);
    error_destroy(task_cover_init(&tally.tasks, query));
    AUTO_FREE uint32_t *own =
        query->filter->own_code ? own_code_nodes(profile, query->names) : NULL;
    VEC_FOREACH(sample, &profile->metrics.items[metric].samples) {
        double share = admitted(&tally, profile, metric, sample);
        if (share == 0 || (chosen && !chosen[sample->node]) ||
            (query->filter->modules && !is_in_modules(query, sample->node)))
            continue;
        struct sample_part part = {.sample = sample,
                                   .node = own ? own[sample->node] : sample->node,
                                   .weight = sample->weight * share,
                                   .begin_us =
                                       MAX((uint64_t)sample->time_us, query->filter->begin_us)};
        if (metric == METRIC_WAIT) {
            part.cause = &profile->causes.items[wait_of(profile, sample)->cause];
            part.waits = wait_of(profile, sample)->count * share;
            part.length_us = MIN(sample->time_us + wait_of(profile, sample)->span_us,
                                 query->filter->end_us ?: UINT64_MAX) -
                             part.begin_us;
        }
        each(context, &part);
    }
}

struct spreading {
    const struct profile *profile;
    const struct steps *steps;
    double *totals;
};

static void spread_part(void *context, const struct sample_part *part)
{
    const struct spreading *spreading = context;
    const struct steps *steps = spreading->steps;
    const struct sample *sample = part->sample;
    size_t step = (MAX(sample->time_us, steps->begin_us) - steps->begin_us) / steps->step_us;
    if (!part->cause && sample->time_us >= steps->begin_us)
        spreading->totals[MIN(step, steps->count - 1)] += part->weight;
    for (double share = 1; part->cause && share > 0 && step < steps->count; step++) {
        uint64_t begin_us = steps->begin_us + step * steps->step_us;
        share = share_between(spreading->profile, sample, begin_us,
                              MIN(begin_us + steps->step_us, steps->end_us));
        spreading->totals[step] += sample->weight * share;
    }
}

struct error *selection_check(const struct query *query, size_t *first, size_t *last)
{
    TRY(find_metric(query->profile, query->filter->metric ?: "cpu", first, last));
    AUTO(task_cover_deinit) struct task_cover checked;
    return task_cover_init(&checked, query);
}

struct error *selection_spread(const struct query *query, const struct steps *steps, double *totals)
{
    size_t first, last;
    TRY(selection_check(query, &first, &last));
    struct spreading spreading = {.profile = query->profile, .steps = steps};
    spreading.totals = totals;
    for (size_t metric = first; metric <= last; metric++)
        selection_each(query, metric, spread_part, &spreading);
    return NULL;
}

uint32_t *selection_nodes(const struct selection *selection, const struct profile *profile)
{
    uint32_t *used = xcalloc(profile->nodes.count, sizeof(*used));
    VEC_FOREACH(stack, &selection->stacks)
        used[stack->node] = true;
    for (size_t id = profile->nodes.count - 1; id >= NODE_FIRST_FRAME; id--) {
        if (profile->nodes.items[id].parent != PB__STACK_END__STACK_END_WHOLE)
            used[profile->nodes.items[id].parent] |= used[id];
    }
    return used;
}

void selection_deinit(struct selection *selection)
{
    VEC_DEINIT(&selection->stacks);
}
