/* Adds up the samples by interval, host, process name and stack, for pprof_file.c to write. */
#include "client/export/pprof_file.h"
#include "common/clock.h"

#define MAX_INTERVALS 100000
#define QUEUE_SIZE 64

struct thread_place {
    uint32_t first; /* the first thread with the same host and process name */
    uint64_t start_unix_us;
};

struct tally {
    const struct query *query;
    uint64_t interval_us; /* 0: all is one interval */
    struct thread_place *threads;
    struct map groups, row_ids;
    uint32_t *last_row; /* by node, plus 1: it is nearly always the one that is needed next */
    VEC(struct pprof_row) rows;
    struct map intervals;
    /* Samples lead to rows at random, so the memory for several is asked for at once. */
    struct pprof_row queue[QUEUE_SIZE];
    size_t queued;
};

static void tally_deinit(struct tally *tally)
{
    free(tally->threads);
    map_deinit(&tally->groups);
    map_deinit(&tally->row_ids);
    map_deinit(&tally->intervals);
    free(tally->last_row);
    VEC_DEINIT(&tally->rows);
}

static void place_threads(struct tally *tally)
{
    const struct profile *profile = tally->query->profile;
    AUTO(map_deinit) struct map names = {0}, firsts = {0};
    tally->threads = xcalloc(profile->threads.count, sizeof(*tally->threads));
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct thread *thread = &profile->threads.items[i];
        const struct stream *stream = &profile->streams.items[thread->stream];
        uint64_t host = map_id(&names, (uintptr_t)stream->host);
        struct map_slot *first =
            map_put(&firsts, host << 32 | map_id(&names, (uintptr_t)thread->process));
        first->number = first->number ?: i + 1;
        tally->threads[i] = (struct thread_place){(uint32_t)first->number - 1,
                                                  stream->header->start_unix_ns / NS_PER_US};
    }
}

static struct pprof_row *row_for(struct tally *tally, const struct pprof_row *wanted)
{
    uint32_t *last = &tally->last_row[wanted->node];
    if (!*last || tally->rows.items[*last - 1].thread != wanted->thread ||
        tally->rows.items[*last - 1].interval != wanted->interval) {
        uint64_t interval = map_id(&tally->intervals, wanted->interval);
        uint64_t group = map_id(&tally->groups, interval << 32 | wanted->thread);
        *last = (uint32_t)map_id(&tally->row_ids, group << 32 | wanted->node) + 1;
        if (*last > tally->rows.count)
            VEC_PUSH(&tally->rows, {wanted->interval, wanted->thread, wanted->node, {0}});
    }
    return &tally->rows.items[*last - 1];
}

static void drain_queue(struct tally *tally)
{
    const struct pprof_row *end = tally->queue + tally->queued;
    for (const struct pprof_row *each = tally->queue; each < end; each++) {
        if (tally->last_row[each->node])
            __builtin_prefetch(&tally->rows.items[tally->last_row[each->node] - 1].node);
    }
    for (const struct pprof_row *each = tally->queue; each < end; each++) {
        struct pprof_row *row = row_for(tally, each);
        for (size_t i = 0; i < PPROF_VALUES; i++)
            row->values[i] += each->values[i];
    }
    tally->queued = 0;
}

static void enqueue(struct tally *tally, const struct sample_part *part, uint64_t interval,
                    double weight)
{
    __builtin_prefetch(&tally->last_row[part->node]);
    tally->queue[tally->queued++] =
        (struct pprof_row){interval,
                           tally->threads[part->sample->thread].first,
                           part->node,
                           {part->cause ? 0 : weight, part->cause ? weight : 0}};
    if (tally->queued == QUEUE_SIZE)
        drain_queue(tally);
}

static void add_part(void *context, const struct sample_part *part)
{
    struct tally *tally = context;
    if (!tally->interval_us) {
        enqueue(tally, part, 0, part->weight);
        return;
    }
    uint64_t at_us = tally->threads[part->sample->thread].start_unix_us + part->begin_us;
    uint64_t length_us = MAX(part->length_us, 1), end_us = at_us + length_us;
    while (at_us < end_us && tally->intervals.count <= MAX_INTERVALS) {
        uint64_t interval = at_us / tally->interval_us;
        uint64_t next_us = MIN(end_us, (interval + 1) * tally->interval_us);
        enqueue(tally, part, interval,
                part->weight * (double)(next_us - at_us) / (double)length_us);
        at_us = next_us;
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct pprof_row *a = left, *b = right;
    return ORDER(a->interval, b->interval) ?: ORDER(a->node, b->node) ?: ORDER(a->thread, b->thread);
}

static struct error *tally_init(struct tally *tally, const struct export_job *job,
                                uint64_t interval_us)
{
    const struct profile *profile = job->query->profile;
    *tally = (struct tally){.query = job->query,
                            .interval_us = interval_us,
                            .last_row = xcalloc(profile->nodes.count, sizeof(*tally->last_row))};
    place_threads(tally);
    bool in_seconds = job->selection->in_seconds;
    selection_each(job->query, in_seconds ? METRIC_CPU : job->selection->first_metric, add_part,
                   tally);
    if (in_seconds)
        selection_each(job->query, METRIC_WAIT, add_part, tally);
    drain_queue(tally);
    if (tally->intervals.count > MAX_INTERVALS)
        return error_new("that makes more than %d files; give a longer --interval", MAX_INTERVALS);
    /* Neighbouring nodes share callers, so this order is quicker to walk and packs smaller. */
    if (tally->rows.count)
        qsort(tally->rows.items, tally->rows.count, sizeof(*tally->rows.items), compare_rows);
    return NULL;
}

/* Narrows the slice to the time in it that was recorded. Streams that lie apart are not joined. */
static void fit_to_recording(struct pprof_slice *slice, const struct query *query)
{
    uint64_t first_us = slice->end_unix_us, longest_us = 0;
    for (size_t i = 0; i < query->profile->streams.count; i++) {
        const struct stream *stream = &query->profile->streams.items[i];
        uint64_t start_us = stream->header->start_unix_ns / NS_PER_US;
        uint64_t begin_us = MAX(start_us + query->filter->begin_us, slice->begin_unix_us);
        uint64_t end_us = MIN(start_us + MIN(stream->end_us, query->filter->end_us ?: UINT64_MAX),
                              slice->end_unix_us);
        if (!filter_takes_stream(query->filter, i) || begin_us >= end_us)
            continue;
        first_us = MIN(first_us, begin_us);
        longest_us = MAX(longest_us, end_us - begin_us);
    }
    slice->begin_unix_us = longest_us ? first_us : slice->begin_unix_us;
    slice->end_unix_us = slice->begin_unix_us + longest_us;
}

struct error *export_pprof(const struct export_job *job)
{
    AUTO(tally_deinit) struct tally tally;
    TRY(tally_init(&tally, job, 0));
    AUTO(pprof_writer_destroy) struct pprof_writer *writer = pprof_writer_create(job);
    struct pprof_slice slice = {tally.rows.items, tally.rows.count, 0, UINT64_MAX};
    fit_to_recording(&slice, job->query);
    g_autoptr(GBytes) file = NULL;
    TRY(pprof_write(writer, &slice, &file));
    fwrite(g_bytes_get_data(file, NULL), 1, g_bytes_get_size(file), job->out);
    return NULL;
}

struct error *export_pprof_intervals(const struct export_job *job, uint64_t interval_s,
                                     interval_fn *each, void *context)
{
    uint64_t interval_us = interval_s * (NS_PER_S / NS_PER_US);
    AUTO(tally_deinit) struct tally tally;
    TRY(tally_init(&tally, job, interval_us));
    AUTO(pprof_writer_destroy) struct pprof_writer *writer = pprof_writer_create(job);
    for (size_t at = 0; at < tally.rows.count;) {
        uint64_t interval = tally.rows.items[at].interval;
        struct pprof_slice slice = {&tally.rows.items[at], 0, interval * interval_us,
                                    (interval + 1) * interval_us};
        for (; at < tally.rows.count && tally.rows.items[at].interval == interval; at++)
            slice.count++;
        fit_to_recording(&slice, job->query);
        g_autoptr(GBytes) file = NULL;
        TRY(pprof_write(writer, &slice, &file));
        TRY(each(context, interval * interval_s, file));
    }
    return NULL;
}
