#include "client/query/module_pairs.h"

/* Evidence that two modules of different names are one. Each sampled name in common counts too. */
enum {
    FOR_BOTH_PROGRAMS = 1,
    FOR_SAME_STEM = 2,
    FOR_SHARED_NAME = 4,
    FOR_SAME_CONTENT = 1 << 30
};

/* Past this many unpaired modules on a side, as in two whole systems, the rest stay unpaired. */
#define MOST_UNPAIRED 256

struct pairing {
    struct module_pairs *pairs;
    const struct query *queries[SIDES];
    VEC(uint32_t) unpaired[SIDES];
    uint64_t *scores; /* by the base's unpaired, then the new side's */
};

static bool same_build(const struct module *a, const struct module *b)
{
    return a->identified && b->identified && digest_equal(&a->digest, &b->digest);
}

static void pair_by_name(struct pairing *pairing)
{
    struct module_pairs *pairs = pairing->pairs;
    g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
    for (enum side side = 0; side < SIDES; side++) {
        __auto_type modules = &pairing->queries[side]->profile->modules;
        pairs->of_module[side] = xcalloc(modules->count, sizeof(uint32_t));
        VEC_FOREACH(module, modules) {
            unsigned id = GPOINTER_TO_UINT(g_hash_table_lookup(ids, module->name));
            if (!id) {
                VEC_PUSH(&pairs->list, {module->name, .first = module});
                id = (unsigned)pairs->list.count;
                g_hash_table_insert(ids, (char *)module->name, GUINT_TO_POINTER(id));
            }
            struct module_pair *pair = &pairs->list.items[id - 1];
            pair->several_builds |= module != pair->first && !same_build(module, pair->first);
            pair->on_side[side] = true;
            pairs->of_module[side][module - modules->items] = id - 1;
        }
    }
}

static size_t stem_length(const char *name)
{
    return strspn(name, G_CSET_a_2_z G_CSET_A_2_Z);
}

static uint64_t score_files(const struct module *a, const struct module *b)
{
    size_t stem = stem_length(a->name);
    if (a->kind != b->kind)
        return 0;
    if (same_build(a, b))
        return FOR_SAME_CONTENT;
    if (stem && stem == stem_length(b->name) && memcmp(a->name, b->name, stem) == 0)
        return FOR_SAME_STEM;
    return a->kind == PB__MODULE_KIND__MODULE_KIND_ELF && *a->path == '/' && *b->path == '/' &&
                   !strstr(a->name, ".so") && !strstr(b->name, ".so")
               ? FOR_BOTH_PROGRAMS
               : 0;
}

/* For each real function's name on that side, the place of its module among the unpaired. */
static GHashTable *unpaired_functions(const struct pairing *pairing, enum side side)
{
    const struct query *query = pairing->queries[side];
    AUTO_FREE uint32_t *places = xcalloc(pairing->pairs->list.count, sizeof(*places));
    for (uint32_t i = 0; i < pairing->unpaired[side].count; i++)
        places[pairing->unpaired[side].items[i]] = i + 1;
    GHashTable *functions = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t id = 0; id < query->profile->locations.count; id++) {
        uint32_t module = query->profile->locations.items[id].module;
        uint32_t place = places[pairing->pairs->of_module[side][module]];
        size_t count;
        const struct name *name = names_at(query->names, id, &count);
        if (place && !name->unnamed)
            g_hash_table_insert(functions, (char *)names_string(query->names, name->function),
                                GUINT_TO_POINTER(place));
    }
    return functions;
}

static void score(struct pairing *pairing)
{
    const struct module_pair *list = pairing->pairs->list.items;
    size_t columns = pairing->unpaired[SIDE_NEW].count;
    size_t cells = pairing->unpaired[SIDE_BASE].count * columns;
    pairing->scores = xcalloc(cells, sizeof(*pairing->scores));
    for (size_t i = 0; i < cells; i++)
        pairing->scores[i] =
            score_files(list[pairing->unpaired[SIDE_BASE].items[i / columns]].first,
                        list[pairing->unpaired[SIDE_NEW].items[i % columns]].first);
    g_autoptr(GHashTable) base = unpaired_functions(pairing, SIDE_BASE);
    g_autoptr(GHashTable) new = unpaired_functions(pairing, SIDE_NEW);
    GHashTableIter each;
    g_hash_table_iter_init(&each, new);
    for (void *name, *column; g_hash_table_iter_next(&each, &name, &column);) {
        size_t row = GPOINTER_TO_UINT(g_hash_table_lookup(base, name));
        if (row)
            pairing->scores[(row - 1) * columns + GPOINTER_TO_UINT(column) - 1] += FOR_SHARED_NAME;
    }
}

/* Joins the two that have the best score, if there are any left. */
static bool join_best(struct pairing *pairing)
{
    struct module_pairs *pairs = pairing->pairs;
    size_t columns = pairing->unpaired[SIDE_NEW].count, best = 0;
    size_t cells = pairing->unpaired[SIDE_BASE].count * columns;
    for (size_t i = 0; i < cells; i++)
        best = pairing->scores[i] > pairing->scores[best] ? i : best;
    if (!pairing->scores[best])
        return false;
    uint32_t from = pairing->unpaired[SIDE_BASE].items[best / columns];
    uint32_t to = pairing->unpaired[SIDE_NEW].items[best % columns];
    struct module_pair *base = &pairs->list.items[from], *new = &pairs->list.items[to];
    new->on_side[SIDE_BASE] = true;
    new->several_builds |= base->several_builds || !same_build(base->first, new->first);
    for (size_t i = 0; i < pairing->queries[SIDE_BASE]->profile->modules.count; i++) {
        if (pairs->of_module[SIDE_BASE][i] == from)
            pairs->of_module[SIDE_BASE][i] = to;
    }
    for (size_t i = 0; i < columns; i++)
        pairing->scores[best - best % columns + i] = 0;
    for (size_t i = best % columns; i < cells; i += columns)
        pairing->scores[i] = 0;
    return true;
}

static void note_symbols(struct module_pairs *pairs, const struct query *query, enum side side)
{
    static const char *const scant[] = {"none", "dynsym", NULL};
    for (uint32_t id = 0; id < query->profile->modules.count; id++)
        pairs->list.items[pairs->of_module[side][id]].named[side] |=
            !g_strv_contains(scant, names_of_module(query->names, id).symbols);
}

void module_pairs_init(struct module_pairs *pairs, const struct query *base,
                       const struct query *new)
{
    *pairs = (struct module_pairs){0};
    struct pairing pairing = {pairs, .queries = {base, new}};
    pair_by_name(&pairing);
    VEC_FOREACH(pair, &pairs->list) {
        enum side side = pair->on_side[SIDE_BASE] ? SIDE_BASE : SIDE_NEW;
        if (!pair->on_side[!side] && pairing.unpaired[side].count < MOST_UNPAIRED)
            VEC_PUSH(&pairing.unpaired[side], (uint32_t)(pair - pairs->list.items));
    }
    if (pairing.unpaired[SIDE_BASE].count && pairing.unpaired[SIDE_NEW].count) {
        score(&pairing);
        while (join_best(&pairing))
            continue;
    }
    note_symbols(pairs, base, SIDE_BASE);
    note_symbols(pairs, new, SIDE_NEW);
    free(pairing.scores);
    VEC_DEINIT(&pairing.unpaired[SIDE_BASE]);
    VEC_DEINIT(&pairing.unpaired[SIDE_NEW]);
}

void module_pairs_deinit(struct module_pairs *pairs)
{
    VEC_DEINIT(&pairs->list);
    free(TAKE(pairs->of_module[SIDE_BASE]));
    free(TAKE(pairs->of_module[SIDE_NEW]));
}
