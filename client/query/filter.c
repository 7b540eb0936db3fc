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
