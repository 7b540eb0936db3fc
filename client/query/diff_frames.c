#include "client/query/diff_frames.h"

struct matching {
    struct diff_frames *frames;
    const struct query *query;
    enum side side;
    bool of_lines;
    struct map functions; /* a module and a name's id -> an item, plus 1 */
};

static bool sees_kernel(const struct side_runs *side)
{
    const struct profile *profile = side->query->profile;
    MAP_FOREACH(slot, &side->streams) {
        if (!profile->streams.items[map_key(slot)].header->kernel_sampled)
            return false;
    }
    VEC_FOREACH(module, &profile->modules) {
        if (module->kind == PB__MODULE_KIND__MODULE_KIND_KERNEL &&
            g_str_equal(module->path, special_node_name(NODE_KERNEL)) && !module->identified)
            return false;
    }
    return true;
}

static bool has_one_processor(const struct runs *runs)
{
    const ProtobufCBinaryData *first = NULL;
    for (const struct side_runs *side = runs->sides; side < runs->sides + SIDES; side++) {
        MAP_FOREACH(slot, &side->streams) {
            const ProtobufCBinaryData *model =
                &side->query->profile->streams.items[map_key(slot)].header->host->cpu_model;
            first = first ?: model;
            if (model->len != first->len ||
                (model->len && memcmp(model->data, first->data, model->len) != 0))
                return false;
        }
    }
    return true;
}

struct diff_frames *diff_frames_create(const struct runs *runs)
{
    const struct side_runs *base = &runs->sides[SIDE_BASE], *new = &runs->sides[SIDE_NEW];
    struct diff_frames *frames = NEW(struct diff_frames);
    frames->runs = runs;
    frames->one_kernel = sees_kernel(base) != sees_kernel(new);
    frames->other_processor = !has_one_processor(runs);
    frames->ids = g_hash_table_new(g_str_hash, g_str_equal);
    frames->strings = g_string_chunk_new(64 * KIB);
    module_pairs_init(&frames->modules, base->query, new->query);
    return frames;
}

void node_items_deinit(struct node_items *nodes)
{
    free(TAKE(nodes->of_node));
    VEC_DEINIT(&nodes->ids);
}

void diff_frames_destroy(struct diff_frames *frames)
{
    if (!frames)
        return;
    module_pairs_deinit(&frames->modules);
    items_deinit(&frames->functions);
    items_deinit(&frames->lines);
    VEC_DEINIT(&frames->rebuilt);
    g_hash_table_unref(frames->ids);
    map_deinit(&frames->line_ids);
    g_string_chunk_free(frames->strings);
    for (enum side side = 0; side < SIDES; side++) {
        node_items_deinit(&frames->nodes[side]);
        free(frames->weights[side]);
    }
    free(frames);
}

static uint32_t function_for(struct diff_frames *frames, const char *name, const char *module,
                             enum frame_kind kind, bool rebuilt)
{
    /* No module's name has a slash. */
    g_autofree char *key = g_strconcat(module, "/", name, NULL);
    unsigned id = GPOINTER_TO_UINT(g_hash_table_lookup(frames->ids, key));
    if (!id) {
        char *kept = g_string_chunk_insert(frames->strings, key);
        VEC_PUSH(&frames->functions.list, {kept + strlen(module) + 1, module, "", .kind = kind});
        VEC_PUSH(&frames->rebuilt, rebuilt);
        id = (unsigned)frames->functions.list.count;
        g_hash_table_insert(frames->ids, kept, GUINT_TO_POINTER(id));
    }
    return id - 1;
}

/* "memmove" for glibc's "__memmove_avx_unaligned_erms"; NULL for a name of any other form. */
static char *without_variant(const char *name)
{
    static const char *const variants[] = {"_sse", "_ssse", "_avx", "_evex", "_fma", "_erms"};
    const char *end = NULL;
    for (size_t i = 0; i < COUNT_OF(variants) && g_str_has_prefix(name, "__"); i++) {
        const char *at = strstr(name + 2, variants[i]);
        end = at && (!end || at < end) ? at : end;
    }
    return end ? g_strndup(name + 2, (size_t)(end - name - 2)) : NULL;
}

static uint32_t match_function(struct matching *matching, uint32_t id, const struct name *name)
{
    struct diff_frames *frames = matching->frames;
    const struct module *module = &matching->query->profile->modules.items[id];
    const struct module_pair *pair =
        &frames->modules.list.items[frames->modules.of_module[matching->side][id]];
    const char *text = names_string(matching->query->names, name->function);
    bool is_elf = module->kind == PB__MODULE_KIND__MODULE_KIND_ELF;
    g_autofree char *common = NULL;
    /* Else the same work would be added under one name, and removed under another. */
    if (is_elf && pair->on_side[SIDE_BASE] && pair->on_side[SIDE_NEW] &&
        pair->named[SIDE_BASE] != pair->named[SIDE_NEW]) {
        common = g_strconcat(pair->name, "+?", NULL);
    } else if (name->unnamed && is_elf && g_str_has_prefix(text, module->name)) {
        common = g_strconcat(pair->name, pair->several_builds ? "+?" : text + strlen(module->name),
                             NULL);
    } else if (frames->other_processor && g_str_has_prefix(module->name, "lib")) {
        common = without_variant(text);
    }
    return function_for(frames, common ?: text, pair->name, module_frame_kind(module),
                        pair->several_builds);
}

static uint32_t line_for(struct matching *matching, uint32_t function, const char *file,
                         uint32_t line)
{
    struct diff_frames *frames = matching->frames;
    size_t id = map_id(&frames->line_ids, (uint64_t)function << 32 | line);
    if (id == frames->lines.list.count) {
        const struct item *of = &frames->functions.list.items[function];
        VEC_PUSH(&frames->lines.list, {of->name, of->module, file, of->kind, .id = function});
    }
    frames->lines.list.items[id].file = file;
    frames->lines.list.items[id].sides[matching->side].line = line;
    return (uint32_t)id;
}

static struct item_run match_location(struct matching *matching, uint32_t location,
                                      struct node_items *nodes)
{
    const struct query *query = matching->query;
    uint32_t module = query->profile->locations.items[location].module;
    size_t count;
    const struct name *names = query_names_at(query, location, &count);
    struct item_run run = {(uint32_t)nodes->ids.count, (uint32_t)count};
    for (const struct name *name = names; name < names + count; name++) {
        struct map_slot *slot =
            map_put(&matching->functions, (uint64_t)module << 32 | name->function);
        slot->number = slot->number ?: match_function(matching, module, name) + 1;
        uint32_t id = (uint32_t)slot->number - 1;
        if (matching->of_lines)
            id = line_for(matching, id, names_string(query->names, name->file), name->line);
        VEC_PUSH(&nodes->ids, id);
    }
    return run;
}

void diff_frames_match(struct diff_frames *frames, enum side side, bool of_lines,
                       struct node_items *nodes)
{
    struct matching matching = {frames, frames->runs->sides[side].query, side,
                                .of_lines = of_lines};
    const struct profile *profile = matching.query->profile;
    *nodes = (struct node_items){.of_node = xcalloc(profile->nodes.count, sizeof(struct item_run))};
    for (uint32_t node = 0; node < NODE_FIRST_FRAME; node++) {
        uint32_t id = function_for(frames, special_node_name(node), "", FRAME_NATIVE, false);
        VEC_PUSH(&nodes->ids, of_lines ? line_for(&matching, id, "", 0) : id);
        nodes->of_node[node] = (struct item_run){node, 1};
    }
    AUTO_FREE struct item_run *known = xcalloc(profile->locations.count, sizeof(*known));
    for (size_t node = NODE_FIRST_FRAME; node < profile->nodes.count; node++) {
        uint32_t location = profile->nodes.items[node].location;
        if (!known[location].count)
            known[location] = match_location(&matching, location, nodes);
        nodes->of_node[node] = known[location];
    }
    map_deinit(&matching.functions);
}

static uint32_t call_for(struct diff_tree *tree, struct map *calls, uint32_t parent, uint32_t row)
{
    size_t id = map_id(calls, (uint64_t)parent << 32 | row) + 1;
    if (id == tree->calls.count)
        VEC_PUSH(&tree->calls, {parent, .row = row});
    return (uint32_t)id;
}

static void add_side(struct diff_tree *tree, struct map *calls, const struct diff_frames *frames,
                     enum side side)
{
    __auto_type nodes = &frames->runs->sides[side].query->profile->nodes;
    const struct node_items *items = &frames->nodes[side];
    const double *weights = frames->weights[side];
    AUTO_FREE uint32_t *call_of = xcalloc(nodes->count, sizeof(*call_of));
    for (size_t id = nodes->count; id--;) {
        call_of[id] |= weights[id] > 0;
        if (id >= NODE_FIRST_FRAME && nodes->items[id].parent)
            call_of[nodes->items[id].parent] |= call_of[id];
    }
    for (size_t id = 0; id < nodes->count; id++) {
        if (!call_of[id])
            continue;
        uint32_t parent = id < NODE_FIRST_FRAME ? 0 : nodes->items[id].parent;
        uint32_t call = parent ? call_of[parent] : CALL_ROOT;
        const uint32_t *item = &items->ids.items[items->of_node[id].first];
        for (uint32_t left = items->of_node[id].count; left; left--)
            call = call_for(tree, calls, call, frames->functions.list.items[*item++].row);
        tree->calls.items[call_of[id] = call].self[side] += weights[id];
    }
}

void diff_tree_init(struct diff_tree *tree, const struct diff *diff)
{
    *tree = (struct diff_tree){0};
    VEC_PUSH(&tree->calls, {0});
    AUTO(map_deinit) struct map known = {0};
    for (enum side side = 0; side < SIDES; side++)
        add_side(tree, &known, diff->frames, side);
    struct diff_call *calls = tree->calls.items;
    for (size_t id = tree->calls.count - 1; id != CALL_ROOT; id--) {
        for (enum side side = 0; side < SIDES; side++)
            calls[calls[id].parent].total[side] += calls[id].total[side] += calls[id].self[side];
    }
}

void diff_tree_deinit(struct diff_tree *tree)
{
    VEC_DEINIT(&tree->calls);
}
