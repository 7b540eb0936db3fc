/* The table of --group-by. */
#include "client/view/function_table.h"

#define TEXT_ROWS 40

/* What can be said of a group. The columns of a key are neighbours. */
enum fact {
    FACT_HOST,
    FACT_PROCESS,
    FACT_PID,
    FACT_THREAD,
    FACT_TID,
    FACT_CPU,
    FACT_FUNCTION,
    FACT_FILE,
    FACT_LINE,
    FACT_MODULE,
    FACT_COUNT,
};

static const struct column columns[FACT_COUNT] = {
    {"host", "Host", COLUMN_TEXT},
    {"process", "Process", COLUMN_TEXT},
    {"pid", "PID", COLUMN_COUNT},
    {"thread", "Thread", COLUMN_TEXT},
    {"tid", "TID", COLUMN_COUNT},
    {"cpu", "CPU", COLUMN_COUNT},
    {"function", "Function", COLUMN_FUNCTION},
    {"file", "File", COLUMN_TEXT},
    {"line", "Line", COLUMN_COUNT},
    {"module", "Module", COLUMN_TEXT},
};

struct listing {
    const struct query *query;
    struct groups groups;
    enum sort_order order;
    enum fact facts[FACT_COUNT];
    size_t fact_count;
};

static void listing_deinit(struct listing *listing)
{
    groups_deinit(&listing->groups);
}

static void add_fact(struct listing *listing, enum fact fact)
{
    for (size_t i = 0; i < listing->fact_count; i++) {
        if (listing->facts[i] == fact)
            return;
    }
    listing->facts[listing->fact_count++] = fact;
}

static void choose_facts(struct listing *listing, const struct group_keys *keys)
{
    static const enum fact ranges[KEY_COUNT][2] = {
        [KEY_HOST] = {FACT_HOST, FACT_HOST},       [KEY_PROCESS] = {FACT_PROCESS, FACT_PID},
        [KEY_THREAD] = {FACT_THREAD, FACT_TID},    [KEY_CPU] = {FACT_CPU, FACT_CPU},
        [KEY_MODULE] = {FACT_MODULE, FACT_MODULE}, [KEY_FUNCTION] = {FACT_FUNCTION, FACT_FUNCTION},
        [KEY_FILE] = {FACT_FILE, FACT_FILE},       [KEY_LINE] = {FACT_FILE, FACT_LINE},
    };
    if (!keys->has[KEY_HOST] && has_several_hosts(listing->query) &&
        (keys->has[KEY_PROCESS] || keys->has[KEY_THREAD] || keys->has[KEY_CPU]))
        add_fact(listing, FACT_HOST);
    for (size_t i = 0; i < keys->count; i++) {
        for (enum fact fact = ranges[keys->order[i]][0]; fact <= ranges[keys->order[i]][1]; fact++)
            add_fact(listing, fact);
    }
    if (listing->groups.grouping)
        add_fact(listing, FACT_MODULE);
}

/* Text has no room for whole paths, and their ends say most. */
static const char *last_two_parts(const char *path)
{
    const char *last = strrchr(path, '/');
    const char *before = last ? memrchr(path, '/', (size_t)(last - path)) : NULL;
    return before ? before + 1 : path;
}

static struct cell cell_of(const struct listing *listing, const struct group *group, enum fact fact)
{
    const struct query *query = listing->query;
    const struct thread *thread = &query->profile->threads.items[group->thread];
    const struct frame *frames = listing->groups.tree.frames.items;
    switch (fact) {
    case FACT_HOST:
        return (struct cell){.text = query->profile->streams.items[thread->stream].host};
    case FACT_PROCESS:
        return (struct cell){.text = thread->process};
    case FACT_PID:
        return (struct cell){.count = thread->pid};
    case FACT_THREAD:
        return (struct cell){.text = thread->name};
    case FACT_TID:
        return (struct cell){.count = thread->tid};
    case FACT_CPU:
        return (struct cell){.count = group->cpu == CPU_UNKNOWN ? COUNT_UNKNOWN : group->cpu};
    case FACT_FUNCTION:
        return (struct cell){.text = frames[group->frame].function};
    case FACT_FILE:
        return (struct cell){.text = names_string(query->names, frames[group->frame].file)};
    case FACT_LINE:
        return (struct cell){.count = frames[group->frame].line ?: COUNT_UNKNOWN};
    default:
        return (struct cell){.text = view_module_name(query, &frames[group->frame])};
    }
}

static int compare_groups(const void *left, const void *right, void *context)
{
    const struct group *a = left, *b = right;
    const struct listing *listing = context;
    int by_self = (a->self < b->self) - (a->self > b->self);
    int by_total = (a->total < b->total) - (a->total > b->total);
    int order = listing->order == SORT_NAME    ? 0
                : listing->order == SORT_TOTAL ? by_total ?: by_self
                                               : by_self ?: by_total;
    for (size_t i = 0; !order && i < listing->fact_count; i++) {
        enum fact fact = listing->facts[i];
        struct cell first = cell_of(listing, a, fact), second = cell_of(listing, b, fact);
        if (columns[fact].type == COLUMN_COUNT)
            order = (first.count > second.count) - (first.count < second.count);
        else if (first.text != second.text)
            order = strcmp(first.text, second.text);
    }
    return order;
}

/* [truncated] stands for callers that are unknown, and is nothing to rank. */
static void drop_truncation(struct groups *groups)
{
    size_t kept = 0;
    VEC_FOREACH(group, &groups->rows) {
        if (group->self > 0 || !groups->grouping ||
            groups->tree.frames.items[group->frame].module != NO_MODULE)
            groups->rows.items[kept++] = *group;
    }
    groups->rows.count = kept;
}

struct error *view_groups(const struct query *query, const struct view_options *options)
{
    AUTO(listing_deinit) struct listing listing = {.query = query, .order = options->sort};
    struct groups *groups = &listing.groups;
    TRY(groups_init(groups, query, &options->group_by));
    choose_facts(&listing, &options->group_by);
    drop_truncation(groups);
    qsort_r(groups->rows.items, groups->rows.count, sizeof(struct group), compare_groups, &listing);

    /* Text has the weights first, and the other formats last. */
    struct wide_table wide = {0};
    bool text = options->format == FORMAT_TEXT;
    if (text)
        add_weight_columns(&wide, &groups->selection, options->sort == SORT_TOTAL);
    for (size_t i = wide.columns.count / 2; !groups->grouping && i < wide.columns.count; i++)
        wide.columns.items[i].title = NULL; /* the total is the same */
    for (size_t i = 0; i < listing.fact_count; i++)
        VEC_PUSH(&wide.columns, columns[listing.facts[i]]);
    if (!text)
        add_weight_columns(&wide, &groups->selection, false);
    wide_begin(&wide, options->out, options->format);
    size_t shown = MIN(groups->rows.count, view_row_limit(options, TEXT_ROWS));
    for (const struct group *row = groups->rows.items; wide.table.row_count < shown; row++) {
        if (text)
            add_weight_cells(&wide, &groups->selection, row->self, row->total);
        for (size_t i = 0; i < listing.fact_count; i++) {
            struct cell cell = cell_of(&listing, row, listing.facts[i]);
            if (text && listing.facts[i] == FACT_FILE)
                cell.text = last_two_parts(cell.text);
            VEC_PUSH(&wide.cells, cell);
        }
        if (!text)
            add_weight_cells(&wide, &groups->selection, row->self, row->total);
        wide_end_row(&wide);
    }
    wide_end(&wide);
    view_print_footnote(options, shown, groups->rows.count);
    warn_of_few_samples(query, options, &groups->selection);
    return NULL;
}
