#include "client/query/summary.h"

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

static void add_stream(struct summary *summary, const struct stream *stream,
                       const struct filter *filter)
{
    uint64_t end_us = filter->end_us ?: UINT64_MAX;
    double window_us = (double)MIN(stream->end_us, end_us) - (double)filter->begin_us;
    summary->duration_s = MAX(summary->duration_s, window_us / 1e6);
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
        VEC_PUSH(&summary->losses, *loss);
    }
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
    *summary = (struct summary){.header = profile->streams.items[0].header, .finished = true};
    AUTO(selection_deinit) struct selection asked = {0}, cpu = {0};
    if (query->filter->metric)
        TRY(selection_init(&asked, query));
    TRY(select_metric(&cpu, *query, "cpu"));
    if (profile->has_waits) {
        thread_times_init(&summary->threads, query);
        wait_groups_by_cause(&summary->waits, query, &summary->threads);
    }
    summary->cpu_s = cpu.total;
    summary->wait_s = summary->threads.active.runnable_s + summary->threads.active.blocked_s +
                      summary->threads.idle_s;
    summary->samples = cpu.samples;
    add_stacks(summary, query, &cpu);
    VEC_FOREACH(stream, &profile->streams)
        add_stream(summary, stream, query->filter);
    join_losses(summary);
    if (summary->marks.count)
        qsort(summary->marks.items, summary->marks.count, sizeof(struct mark), compare_marks);
    return add_events(summary, query);
}

void summary_deinit(struct summary *summary)
{
    VEC_DEINIT(&summary->marks);
    thread_times_deinit(&summary->threads);
    wait_groups_deinit(&summary->waits);
    VEC_DEINIT(&summary->losses);
    VEC_DEINIT(&summary->unnamed);
    VEC_DEINIT(&summary->events);
}
