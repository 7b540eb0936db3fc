#include "client/view/views.h"

static const struct column columns[] = {
    {"function", "Function", COLUMN_FUNCTION}, {"module", NULL, COLUMN_TEXT},
    {"address", "Address", COLUMN_ADDRESS},    {"size", "Size", COLUMN_COUNT},
    {"has_lines", "Lines", COLUMN_FLAG},
};

struct listing {
    const struct view_options *options;
    const struct module *module;
    struct table table; /* begun late, so that a failure prints no half of one */
};

static struct table *table_of(struct listing *listing)
{
    if (!listing->table.out)
        listing->table = table_begin(listing->options->out, listing->options->format, columns,
                                     COUNT_OF(columns));
    return &listing->table;
}

static void add_function(void *context, const char *name, uint64_t address, uint64_t size,
                         bool has_lines)
{
    struct listing *listing = context;
    if (listing->table.row_count < (listing->options->limit ?: SIZE_MAX))
        table_add(table_of(listing), (struct cell[]){{.text = name},
                                                     {.text = listing->module->name},
                                                     {.count = address},
                                                     {.count = size},
                                                     {.count = has_lines}});
}

struct error *view_functions(const struct profile *profile, const char *module,
                             const struct view_options *options)
{
    struct listing listing = {.options = options};
    AUTO(map_deinit) struct map listed = {0};
    struct error *error = NULL;
    VEC_FOREACH(each, &profile->modules) {
        if (error || (!g_str_equal(module, each->name) && !g_str_equal(module, each->path)))
            continue;
        uint64_t content = map_hash_words(each->digest.bytes, DIGEST_SIZE);
        if (each->identified && map_put(&listed, content)->number++)
            continue;
        listing.module = each;
        error = names_list_functions(module_result(profile, each), each, add_function, &listing);
    }
    if (!listing.module)
        return error_new("this result has no module '%s'; --view modules lists them", module);
    if (!error || listing.table.out)
        table_end(table_of(&listing));
    return error;
}
