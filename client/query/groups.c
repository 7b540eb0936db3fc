/*
 * Samples are dealt out to their owners, which are the groups that the keys other than those of
 * code make. Each owner then weighs just the part of the one call tree that its samples touch.
 */
#include "client/query/groups.h"

#include "client/query/ranking.h"

const char *const group_key_names[] = {"host",     "process", "thread", "cpu", "module",
                                       "function", "file",    "line",   NULL};

struct dealt {
    uint32_t node;
    float
        weight; /* there is one for each sample; the owner's exact sum makes up for the rounding */
};

struct owner {
    struct group group;
    VEC(struct dealt) samples; /* only with a key of code */
};

struct dealer {
    const struct query *query;
    const struct selection *selection;
    const struct group_keys *keys;
    bool keeps_samples;
    uint32_t *thread_group;
    struct map ids; /* a thread's group and a CPU, to an index into `owners` */
    VEC(struct owner) owners;
};

void group_keys_add(struct group_keys *keys, enum group_key key)
{
    if (!keys->has[key])
        keys->order[keys->count++] = key;
    keys->has[key] = true;
}

static uint32_t *group_threads(const struct profile *profile, const struct group_keys *keys)
{
    uint32_t *group = xcalloc(profile->threads.count, sizeof(*group));
    AUTO(map_deinit) struct map names = {0}, processes = {0}, programs = {0};
    for (size_t id = 0; id < profile->threads.count; id++) {
        const struct thread *thread = &profile->threads.items[id];
        if (keys->has[KEY_THREAD]) {
            group[id] = (uint32_t)id;
        } else if (keys->has[KEY_PROCESS]) {
            uint64_t process = map_id(&processes, (uint64_t)thread->stream << 32 | thread->pid);
            uint64_t name = map_id(&names, (uintptr_t)thread->process);
            group[id] = (uint32_t)map_id(&programs, process << 32 | name);
        } else if (keys->has[KEY_HOST] || keys->has[KEY_CPU]) {
            const char *host = profile->streams.items[thread->stream].host;
            group[id] = (uint32_t)map_id(&names, (uintptr_t)host);
        }
    }
    return group;
}

static void deal(void *context, const struct sample_part *part)
{
    struct dealer *dealer = context;
    uint32_t thread = part->sample->thread,
             cpu = dealer->keys->has[KEY_CPU] ? part->sample->cpu : 0;
    size_t id = map_id(&dealer->ids, (uint64_t)dealer->thread_group[thread] << 32 | cpu);
    if (id == dealer->owners.count)
        VEC_PUSH(&dealer->owners, {.group = {.thread = thread, .cpu = cpu}});
    struct owner *owner = &dealer->owners.items[id];
    owner->group.self += part->weight;
    if (dealer->keeps_samples)
        VEC_PUSH(&owner->samples, {part->node, (float)part->weight});
}

static void *deal_all(void *context)
{
    struct dealer *dealer = context;
    const struct selection *selection = dealer->selection;
    for (size_t metric = selection->first_metric; metric <= selection->last_metric; metric++)
        selection_each(dealer->query, metric, deal, dealer);
    return NULL;
}

/* A call, in few enough bytes for the tree to stay near the processor. */
struct branch {
    double total;
    uint32_t parent;
    uint32_t frame : 30, outermost : 1, touched : 1;
};

struct weigher {
    struct groups *groups;
    uint32_t *call_of; /* by node */
    struct branch *branches;
    VEC(uint32_t) touched; /* each call is after its parent */
    size_t *row_of;        /* by frame, plus 1; stale if it is below the owner's first */
};

static void weigher_init(struct weigher *weigher, struct groups *groups, size_t node_count)
{
    const struct call_tree *tree = &groups->tree;
    *weigher = (struct weigher){.groups = groups,
                                .call_of = xcalloc(node_count, sizeof(uint32_t)),
                                .branches = xcalloc(tree->calls.count, sizeof(struct branch)),
                                .row_of = xcalloc(tree->frames.count, sizeof(size_t))};
    for (size_t i = 0; i < groups->selection.stacks.count; i++)
        weigher->call_of[groups->selection.stacks.items[i].node] = tree->leaves[i];
    AUTO_FREE uint32_t *outer = call_tree_recursion(tree);
    for (size_t id = 0; id < tree->calls.count; id++)
        weigher->branches[id] = (struct branch){.parent = tree->calls.items[id].parent,
                                                .frame = tree->calls.items[id].frame & 0x3fffffffU,
                                                .outermost = outer[id] == CALL_ROOT,
                                                .touched = id == CALL_ROOT};
}

static void weigher_deinit(struct weigher *weigher)
{
    free(weigher->call_of);
    free(weigher->branches);
    VEC_DEINIT(&weigher->touched);
    free(weigher->row_of);
}

static void touch(struct weigher *weigher, uint32_t call)
{
    size_t first = weigher->touched.count;
    for (; !weigher->branches[call].touched; call = weigher->branches[call].parent) {
        weigher->branches[call].touched = true;
        VEC_PUSH(&weigher->touched, call);
    }
    for (size_t end = weigher->touched.count; first + 1 < end; first++, end--) {
        uint32_t inner = weigher->touched.items[first];
        weigher->touched.items[first] = weigher->touched.items[end - 1];
        weigher->touched.items[end - 1] = inner;
    }
}

static void place_samples(struct weigher *weigher, struct owner *owner)
{
    struct dealt *samples = owner->samples.items;
    size_t count = owner->samples.count, calls = weigher->groups->tree.calls.count;
    double rounded = 0;
    for (size_t i = 0; i < count; i++) {
        samples[i].node = weigher->call_of[samples[i].node];
        rounded += samples[i].weight;
    }
    double scale = rounded > 0 ? owner->group.self / rounded : 0;
    for (size_t i = 0; i < count; i++)
        weigher->branches[samples[i].node].total += samples[i].weight * scale;
    /* With this many samples, a sweep of the whole tree is quicker than finding their part. */
    bool is_dense = count > calls / 8;
    for (uint32_t call = 1; is_dense && call < calls; call++)
        VEC_PUSH(&weigher->touched, call);
    for (size_t i = 0; !is_dense && i < count; i++)
        touch(weigher, samples[i].node);
}

static struct group *row_for(struct weigher *weigher, const struct owner *owner, size_t first_row,
                             uint32_t frame)
{
    __auto_type rows = &weigher->groups->rows;
    if (weigher->row_of[frame] <= first_row) {
        VEC_PUSH(rows, {owner->group.thread, owner->group.cpu, frame, 0, 0});
        weigher->row_of[frame] = rows->count;
    }
    return &rows->items[weigher->row_of[frame] - 1];
}

static void weigh(struct weigher *weigher, struct owner *owner)
{
    place_samples(weigher, owner);
    struct branch *branches = weigher->branches;
    size_t first_row = weigher->groups->rows.count;
    VEC_FOREACH(call, &weigher->touched) {
        if (branches[*call].total > 0)
            row_for(weigher, owner, first_row, branches[*call].frame)->self +=
                branches[*call].total;
    }
    while (weigher->touched.count) {
        struct branch *branch = &branches[weigher->touched.items[--weigher->touched.count]];
        if (branch->outermost && branch->total > 0)
            row_for(weigher, owner, first_row, branch->frame)->total += branch->total;
        branches[branch->parent].total += branch->total;
        branch->total = 0;
        branch->touched = false;
    }
}

static enum grouping grouping_of(const struct group_keys *keys)
{
    return (keys->has[KEY_MODULE] ? GROUP_BY_MODULE : 0) |
           (keys->has[KEY_FUNCTION] ? GROUP_BY_FUNCTION : 0) |
           (keys->has[KEY_FILE] ? GROUP_BY_FILE : 0) | (keys->has[KEY_LINE] ? GROUP_BY_LINE : 0);
}

struct error *groups_init(struct groups *groups, const struct query *query,
                          const struct group_keys *keys)
{
    *groups = (struct groups){.grouping = grouping_of(keys)};
    VEC_RESERVE(&groups->rows, 1);
    TRY(selection_init(&groups->selection, query));
    AUTO_FREE uint32_t *thread_group = group_threads(query->profile, keys);
    struct dealer dealer = {query,        &groups->selection, keys, groups->grouping,
                            thread_group, .ids = {0}};
    GThread *dealing = g_thread_new("dealer", deal_all, &dealer);
    AUTO(weigher_deinit) struct weigher weigher = {0};
    if (groups->grouping) {
        call_tree_init(&groups->tree, query, &groups->selection, groups->grouping);
        weigher_init(&weigher, groups, query->profile->nodes.count);
    }

    g_thread_join(dealing);
    VEC_FOREACH(owner, &dealer.owners) {
        owner->group.total = owner->group.self;
        if (groups->grouping)
            weigh(&weigher, owner);
        else
            VEC_PUSH(&groups->rows, owner->group);
        VEC_DEINIT(&owner->samples);
    }
    VEC_DEINIT(&dealer.owners);
    map_deinit(&dealer.ids);
    return NULL;
}

void groups_deinit(struct groups *groups)
{
    selection_deinit(&groups->selection);
    call_tree_deinit(&groups->tree);
    VEC_DEINIT(&groups->rows);
}
