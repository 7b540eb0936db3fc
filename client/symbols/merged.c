#include "client/symbols/merged.h"

#include "client/symbols/index.h"

/* The modules and locations that the result has when it is loaded alone. They are the next ones. */
static struct profile part_for(const struct result *result, const struct profile *profile,
                               const struct names *done)
{
    struct profile part = *profile;
    size_t first = done->modules.count, end = first;
    while (end < profile->modules.count &&
           module_result(profile, &profile->modules.items[end]) == result)
        end++;
    part.modules.items += first;
    part.modules.count = end - first;
    part.locations = (__typeof__(part.locations)){0};
    for (size_t i = done->locations.count;
         i < profile->locations.count && profile->locations.items[i].module < end; i++) {
        struct location location = profile->locations.items[i];
        location.module -= (uint32_t)first;
        VEC_PUSH(&part.locations, location);
    }
    return part;
}

/* `ids` maps each of the strings so far to its id. */
static void append(struct names *all, GHashTable *ids, const struct names *part)
{
    AUTO_FREE uint32_t *id = xcalloc(part->strings.count, sizeof(*id));
    for (size_t i = 0; i < part->strings.count; i++) {
        void *known;
        if (!g_hash_table_lookup_extended(ids, part->strings.items[i], NULL, &known)) {
            char *copy = g_string_chunk_insert(all->chunk, part->strings.items[i]);
            known = GSIZE_TO_POINTER(all->strings.count);
            g_hash_table_insert(ids, copy, known);
            VEC_PUSH(&all->strings, copy);
        }
        id[i] = GPOINTER_TO_UINT(known);
    }
    VEC_FOREACH(module, &part->modules)
        VEC_PUSH(&all->modules, {id[module->symbols], id[module->origin], id[module->advice]});
    VEC_FOREACH(location, &part->locations)
        VEC_PUSH(&all->locations, {location->first + (uint32_t)all->list.count, location->count});
    VEC_FOREACH(each, &part->list) {
        struct name name = *each;
        name.function = id[name.function];
        name.file = id[name.file];
        VEC_PUSH(&all->list, name);
    }
}

struct error *names_load_merged(struct result *const *results, size_t count,
                                const struct profile *profile,
                                const struct finalize_options *options, struct names **names)
{
    if (count == 1)
        return names_load(results[0], profile, options, names);
    struct names *all = NEW(struct names);
    all->chunk = g_string_chunk_new(64 * KIB);
    g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
    struct error *error = NULL;
    for (size_t i = 0; !error && i < count; i++) {
        struct profile part = part_for(results[i], profile, all);
        struct names *own = NULL;
        error = names_load(results[i], &part, options, &own);
        if (!error)
            append(all, ids, own);
        names_destroy(own);
        VEC_DEINIT(&part.locations);
    }
    if (error)
        names_destroy(all);
    else
        *names = all;
    return error;
}
