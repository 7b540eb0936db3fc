#include "client/cli/rows.h"

#include "client/cli/values.h"

static struct {
    char **group_by;
    char *sort, *limit;
} given;

const GOptionEntry row_options[] = {
    OPTION_LIST("group-by", 0, &given.group_by, "KEY,...",
                "host, process, thread, cpu, module, function, file, line"),
    OPTION_VALUE("sort", 0, &given.sort, "ORDER", "self (default), total, wait or name"),
    OPTION_VALUE("limit", 0, &given.limit, "N", "at most N rows; 0 for all"),
    G_OPTION_ENTRY_NULL,
};

static struct error *parse_group_by(struct group_keys *keys)
{
    g_autofree char *joined = g_strjoinv(",", given.group_by);
    g_auto(GStrv) words = g_strsplit(*joined ? joined : ",", ",", 0);
    for (char **word = words; *word; word++) {
        size_t key;
        TRY(parse_choice("--group-by", g_strstrip(*word), group_key_names, &key));
        group_keys_add(keys, (enum group_key)key);
    }
    return NULL;
}

struct error *rows_read(struct view_options *options)
{
    static const char *const orders[] = {"self", "total", "wait", "name", NULL};
    size_t order;
    TRY(parse_choice("--sort", given.sort, orders, &order));
    options->sort = given.sort ? SORT_SELF + order : SORT_DEFAULT;
    uint64_t limit = 0;
    if (given.limit)
        TRY(parse_number("--limit", given.limit, 0, UINT32_MAX, &limit));
    options->limit = given.limit && !limit ? SIZE_MAX : limit;
    if (given.group_by && options->sort == SORT_WAIT)
        return error_new("--group-by weighs one metric; to sort by waiting, use --metric wait");
    return given.group_by ? parse_group_by(&options->group_by) : NULL;
}
