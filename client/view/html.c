#include "client/view/html.h"

#include "client/view/html_document.h"
#include "client/view/page.h"
#include "client/view/summary.h"

#include <inttypes.h>

#define MOST_STEPS 4000
/* With more samples than this the steps are longer, so that more of them share a cell. */
#define MANY_SAMPLES 2000000
#define STEPS_FOR_MANY 800

struct slice_writer {
    struct document *document;
    bool *has_weight; /* by life */
};

static void write_slice(void *context, const struct slice *slice)
{
    struct slice_writer *writer = context;
    writer->has_weight[slice->life] = true;
    document_add_slice(writer->document, slice);
}

static void say_set(GString *text, const char *option, const struct map *set)
{
    MAP_FOREACH(slot, set) {
        g_string_append_printf(text, "%s%" PRIu64, option, map_key(slot));
        option = ",";
    }
}

static void say_list(GString *text, const char *option, char **list)
{
    g_autofree char *joined = list ? g_strjoinv(",", list) : NULL;
    if (joined)
        g_string_append_printf(text, "%s%s", option, joined);
}

/* Whoever is sent the page must be able to tell that it shows only a part. */
static void say_filters(GString *text, const struct filter *filter)
{
    if (filter->begin_us || filter->end_us)
        g_string_append_printf(text, " --time %g-", (double)filter->begin_us / 1e6);
    if (filter->end_us)
        g_string_append_printf(text, "%g", (double)filter->end_us / 1e6);
    say_set(text, " --pid ", &filter->pids);
    say_set(text, " --cpu ", &filter->cpus);
    say_list(text, " --thread ", filter->threads);
    say_list(text, " --module ", filter->modules);
    say_list(text, " --task ", filter->tasks);
    if (filter->focus)
        g_string_append_printf(text, " --focus %s", g_regex_get_pattern(filter->focus));
    if (filter->slowest > 0)
        g_string_append_printf(text, " --slowest %g%%", 100 * filter->slowest);
    if (filter->own_code)
        g_string_append(text, " --own-code");
}

static void add_summary(struct document *document, const struct query *query,
                        const struct summary *summary)
{
    g_autoptr(GString) line = g_string_new(NULL);
    say_filters(line, query->filter);
    if (line->len)
        document_say(document, "Filters", line->str + 1, false);
    g_autofree char *hosts = summary->hosts.count > 1
                                 ? g_strdup_printf("%zu hosts", summary->hosts.count)
                                 : g_strdup(first_stream(query)->host);
    g_autofree char *subtitle =
        g_strdup_printf("%s%s%.1f s · %" PRIu64 " samples%s%s", hosts, *hosts ? " · " : "",
                        summary->duration_s, summary->samples, line->len ? " ·" : "", line->str);
    put(document->facts, "subtitle", new_text(subtitle));
    struct page page = {
        .line = g_string_truncate(line, 0), .keep = document_say, .keeper = document};
    summary_say(&page, summary, query);
}

static void add_metrics(struct document *document, const struct query *query)
{
    const struct profile *profile = query->profile;
    for (size_t id = 0; id < profile->metrics.count; id++) {
        bool is_absent = id == METRIC_WAIT && !profile->has_waits;
        document_add_metric(document, is_absent ? "" : profile->metrics.items[id].name,
                            id < METRIC_FIRST_EVENT);
    }
    put(document->facts, "metric", new_text(query->filter->metric ?: "cpu"));
}

/* Only the causes that some stack has are named: the filters may have been meant to hide others. */
static void add_stacks(struct document *document, const struct query *query,
                       const struct sliced_stacks *stacks, const uint32_t *leaves,
                       const uint32_t *sites)
{
    json_object *names = put(document->facts, "causes", json_object_new_array());
    AUTO(map_deinit) struct map ids = {0};
    block_begin(&document->block, document->out, "stacks");
    for (size_t i = 0; i < stacks->causes.count; i++) {
        const struct cause *cause = &query->profile->causes.items[stacks->causes.items[i]];
        /* An address with no name says nothing, and each thread of a pool may have its own. */
        bool by_caller = cause->address && cause->variable == NO_VARIABLE;
        uint32_t node = by_caller ? stacks->selection.stacks.items[i].node : 0;
        size_t id =
            map_id(&ids, (uint64_t)node << 32 | (by_caller ? UINT32_MAX : stacks->causes.items[i]));
        if (id == json_object_array_length(names)) {
            g_autofree char *object = by_caller ? g_strdup(wait_caller_of(query, node).function)
                                                : cause_object(query, cause);
            const char *link = by_caller ? ", from " : " on ";
            g_autofree char *name =
                g_strconcat(cause_name(cause), *object ? link : "", object, NULL);
            json_object_array_add(names, new_text(name));
        }
        document_add_stack(document, leaves[i], id, sites[i]);
    }
    block_end(&document->block);
}

static void add_code(struct document *document, const struct query *query,
                     const struct source_options *sources, const struct sliced_stacks *stacks)
{
    AUTO(call_tree_deinit) struct call_tree tree;
    call_tree_init(&tree, query, &stacks->selection, GROUP_BY_FUNCTION);
    AUTO_FREE const char **modules = xcalloc(tree.frames.count, sizeof(*modules));
    for (size_t i = 0; i < tree.frames.count; i++) {
        struct frame *frame = &tree.frames.items[i];
        modules[i] = view_module_name(query, frame);
        if (frame->kind == FRAME_INLINED)
            frame->kind = module_frame_kind(&query->profile->modules.items[frame->module]);
    }
    document_add_calls(document, &tree, modules);
    AUTO_FREE uint32_t *sites = xcalloc(stacks->causes.count, sizeof(*sites));
    if (sources)
        document_add_listings(document, query, sources, &tree, &stacks->selection, sites);
    add_stacks(document, query, stacks, tree.leaves, sites);
}

static struct error *add_profile(struct document *document, const struct query *query,
                                 const struct source_options *sources)
{
    const struct profile *profile = query->profile;
    add_metrics(document, query);
    bool many = profile->metrics.items[METRIC_CPU].samples.count > MANY_SAMPLES;
    struct steps steps = fine_steps_of(query, many ? STEPS_FOR_MANY : MOST_STEPS);
    document_add_steps(document, &steps);

    AUTO_FREE bool *has_weight = xcalloc(profile->threads.count, sizeof(*has_weight));
    AUTO(sliced_stacks_deinit) struct sliced_stacks stacks;
    block_begin(&document->block, document->out, "slices");
    slices_each(query, &steps, write_slice, &(struct slice_writer){document, has_weight}, &stacks);
    block_end(&document->block);
    add_code(document, query, sources, &stacks);
    return document_add_timeline(document, query, &steps, has_weight);
}

struct summing {
    const struct query *query;
    struct summary summary;
};

static void *sum_up(void *context)
{
    struct summing *summing = context;
    return summary_init(&summing->summary, summing->query);
}

struct error *view_html(const struct query *query, const struct source_options *sources, FILE *out)
{
    size_t first, last;
    TRY(selection_check(query, &first, &last));
    /* The summary and the slices each take a pass over all the samples. */
    struct summing summing = {.query = query};
    GThread *summer = g_thread_new("summary", sum_up, &summing);
    struct document document;
    document_begin(&document, out);
    struct error *error = add_profile(&document, query, sources);
    struct error *other = g_thread_join(summer);
    if (!other)
        add_summary(&document, query, &summing.summary);
    summary_deinit(&summing.summary);
    document_end(&document);
    if (error)
        error_destroy(other);
    return error ?: other;
}
