#include "client/query/filter.h"

#include "client/query/own_code.h"

bool list_takes(char **list, const char *one, const char *other)
{
    return !list || g_strv_contains((const char *const *)list, one) ||
           g_strv_contains((const char *const *)list, other);
}

bool focus_matches(const GRegex *focus, const char *function)
{
    g_autofree char *valid = g_utf8_make_valid(function, -1);
    return g_regex_match(focus, valid, 0, NULL);
}

bool filter_takes_stream(const struct filter *filter, size_t stream)
{
    return set_takes(&filter->streams, stream);
}

bool filter_takes_thread(const struct filter *filter, const struct thread *thread)
{
    char tid[16];
    g_snprintf(tid, sizeof(tid), "%u", thread->tid);
    return filter_takes_stream(filter, thread->stream) && set_takes(&filter->pids, thread->pid) &&
           list_takes(filter->threads, tid, thread->name);
}

const struct stream *first_stream(const struct query *query)
{
    size_t id = 0;
    while (!filter_takes_stream(query->filter, id))
        id++;
    return &query->profile->streams.items[id];
}

bool has_several_hosts(const struct query *query)
{
    const char *first = first_stream(query)->host;
    STREAMS_FOREACH(stream, query) {
        if (stream->host != first)
            return true;
    }
    return false;
}

const struct name *query_names_at(const struct query *query, uint32_t location, size_t *count)
{
    const struct name *names = names_at(query->names, location, count);
    if (query->filter->own_code)
        *count = own_code_names(query->names, names, *count) ?: *count;
    return names;
}

static bool takes_a_thread(const struct query *query, struct filter part)
{
    VEC_FOREACH(thread, &query->profile->threads) {
        if (filter_takes_thread(&part, thread))
            return true;
    }
    return false;
}

static bool takes_a_module(const struct query *query)
{
    VEC_FOREACH(module, &query->profile->modules) {
        if (list_takes(query->filter->modules, module->name, module->path))
            return true;
    }
    return !query->filter->modules;
}

char *filter_explain_emptiness(const struct query *query)
{
    const struct filter *filter = query->filter;
    uint64_t end_us = 0;
    STREAMS_FOREACH(stream, query)
        end_us = MAX(end_us, stream->end_us);
    if (filter->begin_us && filter->begin_us >= end_us)
        return g_strdup_printf("--time: the recording ends at %.3f s; choose a range within it",
                               (double)end_us / 1e6);
    if (filter->pids.count && !takes_a_thread(query, (struct filter){.pids = filter->pids}))
        return g_strdup(
            "--pid: no such process was recorded; `sonde report --view threads` lists them");
    if (filter->threads && !takes_a_thread(query, (struct filter){.threads = filter->threads}))
        return g_strdup("--thread: no thread has that id or whole name; `sonde report --view "
                        "threads` lists them");
    if (!takes_a_module(query))
        return g_strdup("--module: no module has that whole name or path; `sonde report --view "
                        "modules` lists them");
    return g_strdup(
        "nothing is selected; record for longer, widen the filters, or try --metric wall");
}
