#include "client/symbols/subset.h"

#include "client/symbols/index.h"
#include "common/map.h"

struct subset {
    const struct names *all;
    struct names *names; /* borrows its strings */
    struct map string_ids;
    struct map *locations; /* for each module of the whole profile: an offset to its location */
    size_t module_count;
};

static void subset_deinit(struct subset *subset)
{
    names_destroy(subset->names);
    map_deinit(&subset->string_ids);
    for (size_t i = 0; i < subset->module_count; i++)
        map_deinit(&subset->locations[i]);
    free(subset->locations);
}

static uint32_t keep_string(struct subset *subset, uint32_t id)
{
    size_t kept = map_id(&subset->string_ids, id);
    if (kept == subset->names->strings.count)
        VEC_PUSH(&subset->names->strings, names_string(subset->all, id));
    return (uint32_t)kept;
}

static struct location_names keep_names(struct subset *subset, uint32_t location)
{
    size_t count, first = subset->names->list.count;
    const struct name *chain = names_at(subset->all, location, &count);
    for (size_t i = 0; i < count; i++) {
        struct name name = chain[i];
        name.function = keep_string(subset, name.function);
        name.file = keep_string(subset, name.file);
        VEC_PUSH(&subset->names->list, name);
    }
    return (struct location_names){(uint32_t)first, (uint32_t)count};
}

struct error *names_write_subset(struct result *result, const struct profile *part,
                                 const uint32_t *origins, const struct profile *whole,
                                 const struct names *names)
{
    AUTO(subset_deinit)
    struct subset subset = {.all = names,
                            .names = index_create(part),
                            .locations = xcalloc(whole->modules.count, sizeof(struct map)),
                            .module_count = whole->modules.count};
    for (size_t id = 0; id < whole->locations.count; id++) {
        const struct location *location = &whole->locations.items[id];
        map_put(&subset.locations[location->module], location->offset)->number = id;
    }
    keep_string(&subset, 0);
    for (size_t id = 0; id < part->modules.count; id++) {
        const struct module_strings *from = &names->modules.items[origins[id]];
        struct module_strings *to = &subset.names->modules.items[id];
        to->symbols = keep_string(&subset, from->symbols);
        to->origin = keep_string(&subset, from->origin);
        to->advice = keep_string(&subset, from->advice);
    }
    for (size_t id = 0; id < part->locations.count; id++) {
        const struct location *location = &part->locations.items[id];
        const struct map_slot *origin =
            map_find(&subset.locations[origins[location->module]], location->offset);
        if (!origin)
            return error_new("the extract has an address that the result lacks");
        subset.names->locations.items[id] = keep_names(&subset, (uint32_t)origin->number);
    }
    return index_write(result, subset.names);
}
