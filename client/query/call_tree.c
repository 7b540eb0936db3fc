#include "client/query/call_tree.h"

/* A location's frames are worked out once, and kept as a run of these. */
struct step {
    uint32_t frame;
    bool inlined, last;
};

struct builder {
    struct call_tree *tree;
    const struct query *query;
    enum grouping grouping;
    struct map frames, calls, files, lines;
    VEC(struct step) steps;
    uint32_t *kin, *twin; /* by module: see module_kin() and module_twins() */
    uint32_t *first_step; /* by location, plus 1 */
    uint32_t *call_of;    /* by node */
};

static void builder_deinit(struct builder *builder)
{
    map_deinit(&builder->frames);
    map_deinit(&builder->calls);
    map_deinit(&builder->files);
    map_deinit(&builder->lines);
    VEC_DEINIT(&builder->steps);
    free(builder->kin);
    free(builder->twin);
    free(builder->first_step);
    free(builder->call_of);
}

static uint32_t first_with(struct map *firsts, const uint64_t key[static 2], uint32_t module)
{
    struct map_slot *slot = map_put(firsts, map_hash_words(key, 2 * sizeof(*key)));
    slot->number = slot->number ?: module + 1;
    return (uint32_t)slot->number - 1;
}

/* For each module, the first that has its name and content, or its path if it has no file. */
static uint32_t *module_twins(const struct profile *profile)
{
    uint32_t *twin = xcalloc(profile->modules.count, sizeof(*twin));
    AUTO(map_deinit) struct map firsts = {0};
    for (uint32_t id = 0; id < profile->modules.count; id++) {
        const struct module *module = &profile->modules.items[id];
        uint64_t key[] = {(uintptr_t)module->path, module->kind};
        if (module->identified) {
            key[0] = map_hash_words(module->digest.bytes, DIGEST_SIZE);
            key[1] = g_str_hash(module->name);
        }
        twin[id] = first_with(&firsts, key, id);
    }
    return twin;
}

uint32_t *module_kin(const struct profile *profile)
{
    uint32_t *kin = module_twins(profile);
    AUTO(map_deinit) struct map firsts = {0};
    for (uint32_t id = 0; id < profile->modules.count; id++) {
        const struct module *module = &profile->modules.items[id];
        uint32_t at_path =
            first_with(&firsts, (uint64_t[]){(uintptr_t)module->path, module->kind}, id);
        kin[id] = kin[MIN(kin[id], at_path)];
    }
    return kin;
}

static uint32_t frame_for(struct builder *builder, uint64_t key, struct frame frame)
{
    struct map_slot *slot = map_put(&builder->frames, key);
    if (!slot->number) {
        VEC_PUSH(&builder->tree->frames, frame);
        slot->number = builder->tree->frames.count;
    }
    return (uint32_t)slot->number - 1;
}

uint32_t call_list_add(call_list *calls, struct map *known, uint32_t parent, uint32_t frame,
                       bool inlined)
{
    struct map_slot *slot = map_put(known, (uint64_t)parent << 32 | frame);
    if (!slot->number) {
        slot->number = calls->count;
        VEC_PUSH(calls, {.parent = parent, .frame = frame & INT32_MAX, .inlined = inlined});
    } else if (!inlined) {
        calls->items[slot->number].inlined = false;
    }
    return (uint32_t)slot->number;
}

void call_list_add_up(call_list *list)
{
    struct call *calls = list->items;
    for (size_t id = list->count - 1; id != CALL_ROOT; id--) {
        calls[id].total += calls[id].self;
        calls[calls[id].parent].total += calls[id].total;
        calls[id].wait_s += calls[id].self_wait_s;
        calls[calls[id].parent].wait_s += calls[id].wait_s;
    }
}

static uint32_t call_for(struct builder *builder, uint32_t parent, struct step step)
{
    return call_list_add(&builder->tree->calls, &builder->calls, parent, step.frame, step.inlined);
}

enum frame_kind module_frame_kind(const struct module *module)
{
    if (module->kind == PB__MODULE_KIND__MODULE_KIND_KERNEL)
        return FRAME_KERNEL;
    return module->kind == PB__MODULE_KIND__MODULE_KIND_ELF ? FRAME_NATIVE : FRAME_JIT;
}

static uint64_t key_of(struct builder *builder, const struct frame *frame, const struct name *name)
{
    enum grouping grouping = builder->grouping;
    uint64_t key = frame->kind;
    /* An address means something in one build only. */
    if (grouping & GROUP_BY_MODULE)
        key = (grouping == GROUP_BY_MODULE || name->unnamed ? builder->twin
                                                            : builder->kin)[frame->module];
    if (grouping_has(grouping, GROUP_BY_FILE))
        key = map_id(&builder->files, key << 32 | name->file);
    if (grouping_has(grouping, GROUP_BY_LINE))
        key = map_id(&builder->lines, key << 32 | name->line);
    return grouping & GROUP_BY_NAME ? (uint64_t)name->function << 32 | key : key;
}

static void add_steps(struct builder *builder, uint32_t location)
{
    const struct query *query = builder->query;
    uint32_t module = query->profile->locations.items[location].module;
    size_t count;
    const struct name *names = query_names_at(query, location, &count);
    if (builder->grouping == GROUP_BY_MODULE)
        count = 1;
    for (size_t i = 0; i < count; i++) {
        struct frame frame = {
            .function = names_string(query->names, names[i].function),
            .module = module,
            .kind = names[i].inlined ? FRAME_INLINED
                                     : module_frame_kind(&query->profile->modules.items[module]),
            .file = names[i].file,
            .line = names[i].line};
        VEC_PUSH(&builder->steps, {frame_for(builder, key_of(builder, &frame, &names[i]), frame),
                                   names[i].inlined, i + 1 == count});
    }
}

static uint32_t descend(struct builder *builder, uint32_t call, uint32_t location)
{
    if (!builder->first_step[location]) {
        builder->first_step[location] = (uint32_t)builder->steps.count + 1;
        add_steps(builder, location);
    }
    for (size_t i = builder->first_step[location] - 1;; i++) {
        call = call_for(builder, call, builder->steps.items[i]);
        if (builder->steps.items[i].last)
            return call;
    }
}

static uint32_t special_call(struct builder *builder, uint32_t node)
{
    /* All the reasons for truncation share one frame. */
    uint64_t which = node_is_pseudo(node) ? node : MIN(node, 1);
    struct frame frame = {.function = special_node_name(node), .module = NO_MODULE};
    return call_for(builder, CALL_ROOT,
                    (struct step){.frame = frame_for(builder, which << 32 | NO_MODULE, frame)});
}

/* Sets `call_of` for the selected nodes and their callers. */
static void add_calls(struct builder *builder, const struct selection *selection)
{
    __auto_type nodes = &builder->query->profile->nodes;
    uint32_t *call_of = builder->call_of = selection_nodes(selection, builder->query->profile);
    for (uint32_t id = 0; id < nodes->count; id++) {
        const struct node *node = &nodes->items[id];
        if (call_of[id] && id < NODE_FIRST_FRAME)
            call_of[id] = special_call(builder, id);
        else if (call_of[id])
            call_of[id] =
                descend(builder, node->parent ? call_of[node->parent] : CALL_ROOT, node->location);
    }
}

void call_tree_init(struct call_tree *tree, const struct query *query,
                    const struct selection *selection, enum grouping grouping)
{
    *tree = (struct call_tree){.leaves = xcalloc(selection->stacks.count, sizeof(*tree->leaves))};
    VEC_PUSH(&tree->calls, {0});
    AUTO(builder_deinit)
    struct builder builder = {
        .tree = tree,
        .query = query,
        .grouping = grouping,
        .kin = module_kin(query->profile),
        .twin = module_twins(query->profile),
        .first_step = xcalloc(query->profile->locations.count, sizeof(*builder.first_step))};
    add_calls(&builder, selection);

    struct call *calls = tree->calls.items;
    for (size_t i = 0; i < selection->stacks.count; i++) {
        const struct selected_stack *stack = &selection->stacks.items[i];
        tree->leaves[i] = builder.call_of[stack->node];
        calls[tree->leaves[i]].self += stack->weight;
        calls[tree->leaves[i]].self_wait_s += stack->wait_s;
    }
    call_list_add_up(&tree->calls);
}

void call_tree_deinit(struct call_tree *tree)
{
    VEC_DEINIT(&tree->frames);
    VEC_DEINIT(&tree->calls);
    free(tree->leaves);
}
