#include "client/store/tables.h"

#include "common/message.h"

#include <inttypes.h>

#define MILLION UINT64_C(1000000)
#define MAX_STRING (64 * KIB)

static const struct {
    uint64_t most;
    const char *what;
} limits[LIMIT_COUNT] = {
    [LIMIT_SAMPLES] = {200 * MILLION, "samples"},
    [LIMIT_NODES] = {50 * MILLION, "stack nodes"},
    [LIMIT_LOCATIONS] = {20 * MILLION, "addresses"},
    [LIMIT_SYMBOLS] = {20 * MILLION, "symbols"},
    [LIMIT_THREADS] = {4 * MILLION, "threads"},
    [LIMIT_MODULES] = {MILLION, "modules"},
    [LIMIT_METRICS] = {256, "metrics"},
    [LIMIT_RECORDS] = {50 * MILLION, "records of CPU time, losses and files"},
    [LIMIT_TASKS] = {100 * MILLION, "rows of tasks"},
    [LIMIT_TEXT] = {1000 * MILLION, "bytes of names"},
    [LIMIT_DECODED] = {8000 * MILLION, "bytes when decompressed"},
};

bool tables_allow(struct tables *tables, enum limit limit, uint64_t count)
{
    if (count > limits[limit].most && !tables->refusal)
        tables->refusal = error_new("it has more than %" PRIu64 " %s, which is the limit; record "
                                    "for less time or at a lower rate",
                                    limits[limit].most, limits[limit].what);
    return !tables->refusal;
}

bool tables_spend(struct tables *tables, enum limit limit, uint64_t more)
{
    return tables_allow(tables, limit, tables->used[limit] += more);
}

static int compare_keys(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

void tables_init(struct tables *tables, struct profile *profile)
{
    *profile = (struct profile){.strings = g_tree_new_full(compare_keys, NULL, free, NULL)};
    *tables = (struct tables){.profile = profile,
                              .threads = g_tree_new_full(compare_keys, NULL, free, NULL),
                              .modules = g_tree_new_full(compare_keys, NULL, free, NULL)};
    for (uint32_t id = 0; id < NODE_FIRST_FRAME; id++)
        VEC_PUSH(&profile->nodes, {.end = node_is_pseudo(id) ? 0 : (uint8_t)id});
    VEC_PUSH(&profile->metrics, {.name = "cpu"});
    VEC_PUSH(&profile->metrics, {.name = "wait"});
    VEC_PUSH(&profile->causes, {.call = "", .object = "", .variable = NO_VARIABLE});
}

static int compare_symbols(const void *left, const void *right)
{
    const struct module_symbol *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void settle_symbols(struct module *module)
{
    if (!module->symbols.count)
        return;
    struct module_symbol *symbols = module->symbols.items;
    qsort(symbols, module->symbols.count, sizeof(*symbols), compare_symbols);
    size_t kept = 1;
    for (size_t i = 1; i < module->symbols.count; i++) {
        if (compare_symbols(&symbols[kept - 1], &symbols[i]))
            symbols[kept++] = symbols[i];
    }
    module->symbols.count = kept;
}

void tables_deinit(struct tables *tables)
{
    VEC_FOREACH(module, &tables->profile->modules)
        settle_symbols(module);
    g_tree_unref(tables->threads);
    g_tree_unref(tables->modules);
    map_deinit(&tables->lives);
    map_deinit(&tables->nodes);
    VEC_FOREACH(map, &tables->locations)
        map_deinit(map);
    VEC_DEINIT(&tables->locations);
    error_destroy(tables->refusal);
}

const char *tables_string(struct tables *tables, ProtobufCBinaryData text)
{
    AUTO_FREE char *copy = xstrndup(text.data, MIN(text.len, MAX_STRING));
    char *known = g_tree_lookup(tables->profile->strings, copy);
    if (known)
        return known;
    tables_spend(tables, LIMIT_TEXT, strlen(copy) + 64);
    g_tree_insert(tables->profile->strings, copy, copy);
    return TAKE(copy);
}

/* The id under `key`, which it takes; or `next`, which the key then has. */
static uint32_t id_for(GTree *ids, char *key, size_t next)
{
    void *id;
    if (g_tree_lookup_extended(ids, key, NULL, &id)) {
        free(key);
        return GPOINTER_TO_UINT(id);
    }
    g_tree_insert(ids, key, GSIZE_TO_POINTER(next));
    return (uint32_t)next;
}

uint32_t tables_thread(struct tables *tables, struct thread thread, uint32_t serial)
{
    struct map_slot *life = map_put(&tables->lives, (uint64_t)thread.stream << 32 | serial);
    if (!life->number)
        life->number = tables->lives.count;
    thread.life = (uint32_t)life->number - 1;
    __auto_type threads = &tables->profile->threads;
    uint32_t id = id_for(tables->threads,
                         xasprintf("%x %x %x %p %p", thread.life, thread.pid, thread.tid,
                                   (const void *)thread.name, (const void *)thread.process),
                         threads->count);
    if (id == threads->count)
        VEC_PUSH(threads, thread);
    tables_allow(tables, LIMIT_THREADS, threads->count);
    return id;
}

/* Every Python package has an __init__.py, so such a file keeps its directory. */
static const char *short_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (slash && g_pattern_match_simple("/__*__.py", slash))
        slash = memrchr(path, '/', (size_t)(slash - path));
    return slash && slash[1] ? slash + 1 : path;
}

uint32_t tables_module(struct tables *tables, struct module module, uint32_t file)
{
    const void *path = module.path;
    char *key = module.identified
                    ? xasprintf("%x %p %s", module.kind, path, digest_hex(&module.digest).text)
                    : xasprintf("%x %p %x %x", module.kind, path, module.stream, file);
    __auto_type modules = &tables->profile->modules;
    uint32_t id = id_for(tables->modules, key, modules->count);
    if (id == modules->count) {
        module.name = short_name(module.path);
        VEC_PUSH(modules, module);
        VEC_PUSH(&tables->locations, {0});
    }
    tables_allow(tables, LIMIT_MODULES, modules->count);
    return id;
}

uint32_t tables_location(struct tables *tables, uint32_t module, uint64_t offset)
{
    __auto_type locations = &tables->profile->locations;
    struct map_slot *slot = map_put(&tables->locations.items[module], offset);
    if (!slot->number) {
        VEC_PUSH(locations, {.module = module, .offset = offset});
        slot->number = locations->count;
        tables_allow(tables, LIMIT_LOCATIONS, locations->count);
    }
    return (uint32_t)slot->number - 1;
}

static uint32_t add_node(struct tables *tables, uint32_t parent, uint32_t location)
{
    __auto_type nodes = &tables->profile->nodes;
    VEC_PUSH(nodes, {.parent = parent,
                     .location = location,
                     .depth = nodes->items[parent].depth + 1,
                     .end = nodes->items[parent].end});
    tables_allow(tables, LIMIT_NODES, nodes->count);
    return (uint32_t)nodes->count - 1;
}

/* Most nodes are made straight after their parent. Those are found there, and spare the map. */
uint32_t tables_node(struct tables *tables, uint32_t parent, uint32_t location)
{
    __auto_type nodes = &tables->profile->nodes;
    if (parent + 1 == nodes->count)
        return add_node(tables, parent, location);
    const struct node *next = &nodes->items[parent + 1];
    if (next->depth && next->parent == parent && next->location == location)
        return parent + 1;
    struct map_slot *slot = map_put(&tables->nodes, (uint64_t)parent << 32 | location);
    slot->number = slot->number ?: add_node(tables, parent, location);
    return (uint32_t)slot->number;
}

uint32_t tables_event(struct tables *tables, const char *name)
{
    __auto_type metrics = &tables->profile->metrics;
    name = tables_string(tables, bytes_of(name));
    uint32_t id = METRIC_FIRST_EVENT;
    while (id < metrics->count && metrics->items[id].name != name)
        id++;
    if (id == metrics->count && tables_allow(tables, LIMIT_METRICS, id + 1))
        VEC_PUSH(metrics, {.name = name});
    return id;
}
