#include "client/query/summary.h"

#include "client/query/sampling.h"
#include "client/store/steering.h"

#define LOSS_GAP_US 1000000

static struct error *select_metric(struct selection *selection, struct query query,
                                   const char *metric)
{
    struct filter filter = *query.filter;
    filter.metric = metric;
    query.filter = &filter;
    return selection_init(selection, &query);
}

static int compare_unnamed(const void *left, const void *right)
{
    const struct unnamed_module *a = left, *b = right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static void add_stacks(struct summary *summary, const struct query *query,
                       const struct selection *cpu)
{
    const struct profile *profile = query->profile;
    AUTO_FREE double *unnamed = xcalloc(profile->modules.count, sizeof(*unnamed));
    VEC_FOREACH(stack, &cpu->stacks) {
        const struct node *node = &profile->nodes.items[stack->node];
        summary->stack_ends[node->end] += stack->samples;
        if (stack->node == NODE_KERNEL) {
            summary->kernel_s += stack->weight;
        } else if (stack->node == NODE_UNSAMPLED) {
            summary->unsampled_s += stack->weight;
        } else if (stack->node < NODE_FIRST_FRAME) {
            summary->unnamed_s += stack->weight;
        } else {
            size_t count;
            const struct name *names = names_at(query->names, node->location, &count);
            if (names[count - 1].unnamed)
                unnamed[profile->locations.items[node->location].module] += stack->weight;
        }
    }
    VEC_RESERVE(&summary->unnamed, 1);
    for (uint32_t module = 0; module < profile->modules.count; module++) {
        summary->unnamed_s += unnamed[module];
        if (unnamed[module] > 0)
            VEC_PUSH(&summary->unnamed, {module, unnamed[module]});
    }
    qsort(summary->unnamed.items, summary->unnamed.count, sizeof(*summary->unnamed.items),
          compare_unnamed);
}

static int compare_losses(const void *left, const void *right)
{
    const struct loss *a = left, *b = right;
    if (a->cause != b->cause)
        return a->cause < b->cause ? -1 : 1;
    return (a->begin_us > b->begin_us) - (a->begin_us < b->begin_us);
}

static void join_losses(struct summary *summary)
{
    if (!summary->losses.count)
        return;
    struct loss *kept = summary->losses.items;
    qsort(kept, summary->losses.count, sizeof(*kept), compare_losses);
    for (size_t i = 1; i < summary->losses.count; i++) {
        struct loss next = summary->losses.items[i];
        if (next.cause == kept->cause && next.begin_us <= kept->end_us + LOSS_GAP_US) {
            kept->samples += next.samples;
            kept->end_us = MAX(kept->end_us, next.end_us);
        } else {
            *++kept = next;
        }
    }
    summary->losses.count = (size_t)(kept - summary->losses.items) + 1;
}

static int compare_marks(const void *left, const void *right)
{
    const struct mark *a = left, *b = right;
    return (a->time_us > b->time_us) - (a->time_us < b->time_us);
}

static void add_steering(struct summary *summary, const struct stream *stream, uint64_t begin_us,
                         uint64_t end_us)
{
    double paused_us = stream_paused_us(stream, (double)begin_us, (double)end_us);
    summary->paused_s = MAX(summary->paused_s, paused_us / 1e6);
    summary->dropped_tasks += stream->dropped_tasks;
    summary->unplaced_tasks += stream->unplaced_tasks;
    VEC_FOREACH(mark, &stream->marks) {
        if (mark->time_us >= begin_us && mark->time_us < end_us)
            VEC_PUSH(&summary->marks, *mark);
    }
}

static void add_stream(struct summary *summary, struct host_summary *host,
                       const struct stream *stream, const struct filter *filter)
{
    uint64_t end_us = filter->end_us ?: UINT64_MAX;
    double window_us = (double)MIN(stream->end_us, end_us) - (double)filter->begin_us;
    summary->duration_s = MAX(summary->duration_s, window_us / 1e6);
    host->duration_s = MAX(host->duration_s, window_us / 1e6);
    host->finished &= stream->finished;
    summary->stream_count++;
    add_steering(summary, stream, filter->begin_us, end_us);
    summary->finished &= stream->finished;
    summary->stream_bytes += stream->stream_bytes;
    summary->file_bytes += stream->file_bytes;
    summary->agent_cpu_s += (double)stream->agent_cpu_us / 1e6;
    summary->agent_peak_rss_bytes =
        MAX(summary->agent_peak_rss_bytes, stream->agent_peak_kib * KIB);
    VEC_FOREACH(loss, &stream->losses) {
        if (!loss->samples || loss->begin_us >= end_us || loss->end_us < filter->begin_us)
            continue;
        summary->lost_samples += loss->samples;
        host->lost_samples += loss->samples;
        VEC_PUSH(&summary->losses, *loss);
    }
}

static int compare_hosts(const void *left, const void *right)
{
    const struct host_summary *a = left, *b = right;
    return (a->split.running_s < b->split.running_s) - (a->split.running_s > b->split.running_s)
               ?: strcmp(a->name, b->name);
}

static void add_hosts(struct summary *summary, const struct query *query,
                      const struct thread_times *times)
{
    const struct stream *streams = query->profile->streams.items;
    AUTO(map_deinit) struct map ids = {0};
    STREAMS_FOREACH(stream, query) {
        size_t id = map_id(&ids, (uintptr_t)stream->host);
        if (id == summary->hosts.count)
            VEC_PUSH(&summary->hosts, {.name = stream->host, .finished = true});
        map_put(&summary->hosts.items[id].streams, (uint64_t)(stream - streams));
        add_stream(summary, &summary->hosts.items[id], stream, query->filter);
    }
    for (size_t i = 0; i < times->count; i++) {
        const struct thread_time *life = &times->lives[i];
        if (!life->thread || life->idle)
            continue;
        struct host_summary *host =
            &summary->hosts.items[map_id(&ids, (uintptr_t)streams[life->thread->stream].host)];
        host->samples += life->samples;
        host->split.running_s += life->split.running_s;
        host->split.runnable_s += life->split.runnable_s;
        host->split.blocked_s += life->split.blocked_s;
    }
    if (summary->hosts.count)
        qsort(summary->hosts.items, summary->hosts.count, sizeof(struct host_summary),
              compare_hosts);
}

static void add_notices(struct summary *summary, const struct query *query)
{
    AUTO(map_deinit) struct map hosts = {0}; /* by notice: its one host, or NULL */
    VEC(const char *) notices = {0};
    size_t without_waits = 0;
    STREAMS_FOREACH(stream, query) {
        without_waits += !stream->has_waits;
        VEC_FOREACH(notice, &stream->notices) {
            struct map_slot *slot = map_put(&hosts, (uintptr_t)*notice);
            bool is_new = hosts.count > notices.count;
            if (is_new)
                VEC_PUSH(&notices, *notice);
            slot->pointer = is_new || slot->pointer == stream->host ? (void *)stream->host : NULL;
        }
    }
    VEC_FOREACH(notice, &notices) {
        const char *host =
            summary->hosts.count > 1 ? map_pointer(&hosts, (uintptr_t)*notice) : NULL;
        g_ptr_array_add(summary->notices,
                        host ? g_strconcat(host, ": ", *notice, NULL) : g_strdup(*notice));
    }
    VEC_DEINIT(&notices);
    if (without_waits && query->profile->has_waits)
        g_ptr_array_add(summary->notices,
                        g_strdup_printf("waits were not recorded in %zu of the %zu recordings, so "
                                        "that waiting is missing",
                                        without_waits, summary->stream_count));
}

static struct error *add_events(struct summary *summary, const struct query *query)
{
    for (size_t id = METRIC_FIRST_EVENT; id < query->profile->metrics.count; id++) {
        const struct metric *metric = &query->profile->metrics.items[id];
        if (metric->is_part)
            continue;
        AUTO(selection_deinit) struct selection selection;
        TRY(select_metric(&selection, *query, metric->name));
        VEC_PUSH(&summary->events, {metric, selection.total, selection.samples});
    }
    return NULL;
}

struct error *summary_init(struct summary *summary, const struct query *query)
{
    const struct profile *profile = query->profile;
    *summary = (struct summary){.header = first_stream(query)->header,
                                .notices = g_ptr_array_new_with_free_func(g_free),
                                .finished = true};
    AUTO(selection_deinit) struct selection asked = {0}, cpu = {0};
    if (query->filter->metric)
        TRY(selection_init(&asked, query));
    TRY(select_metric(&cpu, *query, "cpu"));
    AUTO(thread_times_deinit) struct thread_times times;
    thread_times_init(&times, query);
    add_hosts(summary, query, &times);
    add_notices(summary, query);
    if (profile->has_waits) {
        summary->threads = times;
        times.lives = NULL;
        wait_groups_by_cause(&summary->waits, query, &summary->threads);
    }
    summary->cpu_s = cpu.total;
    summary->wait_s = summary->threads.active.runnable_s + summary->threads.active.blocked_s +
                      summary->threads.idle_s;
    summary->samples = cpu.samples;
    add_stacks(summary, query, &cpu);
    summary->share_error = sampling_error(&cpu, 0.5);
    summary->shortfall = sampling_shortfall(query, &cpu);
    join_losses(summary);
    if (summary->marks.count)
        qsort(summary->marks.items, summary->marks.count, sizeof(struct mark), compare_marks);
    return add_events(summary, query);
}

void summary_deinit(struct summary *summary)
{
    VEC_FOREACH(host, &summary->hosts)
        map_deinit(&host->streams);
    VEC_DEINIT(&summary->hosts);
    g_clear_pointer(&summary->notices, g_ptr_array_unref);
    g_free(summary->shortfall);
    VEC_DEINIT(&summary->marks);
    thread_times_deinit(&summary->threads);
    wait_groups_deinit(&summary->waits);
    VEC_DEINIT(&summary->losses);
    VEC_DEINIT(&summary->unnamed);
    VEC_DEINIT(&summary->events);
}
