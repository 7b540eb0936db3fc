/* What the page's timeline has beside the samples: threads, tasks, marks, pauses and counters. */
#include "client/query/machine.h"
#include "client/query/tasks.h"
#include "client/view/html_document.h"
#include "client/view/views.h"

#include <math.h>

/* The tasks share these. Their other, shorter instances are added up by thread and step. */
#define LISTED_INSTANCES 20000

struct instance_row {
    uint32_t task, life;
    uint64_t begin_us, span_us; /* when they began */
    uint64_t count;
    double total_s;
};

struct instance_rows {
    const struct profile *profile;
    const struct steps *steps;
    VEC(struct instance_row) rows;
    struct map sums; /* to rows, plus 1 */
    uint32_t task;
    size_t listed; /* of that task */
};

static void add_instances(void *context, const struct task_part *part)
{
    struct instance_rows *all = context;
    const struct steps *steps = all->steps;
    struct instance_row row = {part->task,     all->profile->threads.items[part->thread].life,
                               part->begin_us, part->span_us,
                               part->count,    part->total_s};
    all->listed = part->task == all->task ? all->listed + 1 : 0;
    all->task = part->task;
    if (!row.span_us && all->listed > LISTED_INSTANCES / all->profile->tasks.count) {
        row.begin_us -= (row.begin_us - MIN(steps->begin_us, row.begin_us)) % steps->step_us;
        row.span_us = steps->step_us;
    }
    uint64_t key[] = {(uint64_t)row.task << 32 | row.life, row.begin_us, row.span_us};
    struct map_slot *sum =
        row.span_us ? map_put(&all->sums, map_hash_words(key, sizeof(key))) : NULL;
    if (sum && sum->number) {
        all->rows.items[sum->number - 1].count += row.count;
        all->rows.items[sum->number - 1].total_s += row.total_s;
        return;
    }
    VEC_PUSH(&all->rows, row);
    if (sum)
        sum->number = all->rows.count;
}

static struct error *add_tasks(struct document *document, const struct query *query,
                               const struct steps *steps, bool *has_weight)
{
    struct instance_rows all = {.profile = query->profile, .steps = steps};
    TRY(tasks_each(query, add_instances, &all));
    json_object *names = put(document->facts, "tasks", json_object_new_array());
    AUTO(map_deinit) struct map ids = {0};
    struct block *block = &document->block;
    block_begin(block, document->out, "instances");
    VEC_FOREACH(row, &all.rows) {
        size_t id = map_id(&ids, row->task);
        if (id == json_object_array_length(names))
            json_object_array_add(names, new_text(query->profile->tasks.items[row->task].name));
        has_weight[row->life] = true;
        uint64_t total_ns = (uint64_t)fmin(row->total_s * 1e9 + 0.5, 0x1p62);
        uint64_t numbers[] = {id, row->life, row->begin_us, row->span_us, total_ns, row->count};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            block_number(block, numbers[i]);
    }
    block_end(block);
    VEC_DEINIT(&all.rows);
    map_deinit(&all.sums);
    return NULL;
}

/* Each under the last of its names that the filter takes. Clears `wanted`. */
static void add_threads(struct document *document, const struct query *query, bool *wanted)
{
    const struct profile *profile = query->profile;
    json_object *threads = put(document->facts, "threads", json_object_new_array());
    for (size_t id = profile->threads.count; id--;) {
        const struct thread *thread = &profile->threads.items[id];
        if (!wanted[thread->life] || !filter_takes_thread(query->filter, thread))
            continue;
        wanted[thread->life] = false;
        json_object *entry = append_object(threads);
        put(entry, "id", json_object_new_uint64(thread->life));
        put(entry, "stream", json_object_new_uint64(thread->stream));
        put(entry, "host", new_text(profile->streams.items[thread->stream].host));
        put(entry, "pid", json_object_new_uint64(thread->pid));
        put(entry, "process", new_text(thread->process));
        put(entry, "tid", json_object_new_uint64(thread->tid));
        put(entry, "name", new_text(thread->name));
    }
}

static void append_pair(json_object *list, uint64_t first, json_object *second)
{
    json_object *pair = json_object_new_array_ext(2);
    json_object_array_add(pair, json_object_new_uint64(first));
    json_object_array_add(pair, second);
    json_object_array_add(list, pair);
}

static void add_steering(struct document *document, const struct query *query,
                         const struct steps *steps)
{
    json_object *marks = put(document->facts, "marks", json_object_new_array());
    json_object *pauses = put(document->facts, "pauses", json_object_new_array());
    uint64_t end_us = query->filter->end_us ?: UINT64_MAX;
    STREAMS_FOREACH(stream, query) {
        VEC_FOREACH(mark, &stream->marks) {
            if (mark->time_us >= steps->begin_us && mark->time_us < end_us)
                append_pair(marks, mark->time_us, new_text(mark->text));
        }
        VEC_FOREACH(pause, &stream->pauses) {
            if (pause->end_us > steps->begin_us && pause->begin_us < end_us)
                append_pair(pauses, pause->begin_us, json_object_new_uint64(pause->end_us));
        }
    }
}

static bool is_alike(double a, double b)
{
    return (isnan(a) && isnan(b)) || fabs(a - b) <= 1e-9 * fabs(a);
}

/* A reading spans many steps, so the means go as runs: a count of steps, and their value. */
static void add_counters(struct document *document, const struct query *query,
                         const struct steps *steps)
{
    json_object *counters = put(document->facts, "counters", json_object_new_array());
    if (!query->profile->readings.count)
        return;
    AUTO_FREE struct machine_step *machine = machine_over(query, steps);
    for (unsigned id = 0; id < COUNTER_LIMIT; id++) {
        struct counter_label label = counter_label(id);
        if (!label.key)
            continue;
        json_object *runs = json_object_new_array();
        bool was_read = false;
        for (size_t first = 0, end = 0; first < steps->count; first = end) {
            double mean = counter_mean(id, &machine[first].counters[id]);
            for (end++; end < steps->count; end++) {
                if (!is_alike(mean, counter_mean(id, &machine[end].counters[id])))
                    break;
            }
            was_read |= isfinite(mean);
            append_pair(runs, end - first, isfinite(mean) ? new_decimal(mean) : NULL);
        }
        if (!was_read) {
            json_object_put(runs);
            continue;
        }
        json_object *counter = append_object(counters);
        put(counter, "key", new_text(label.key));
        put(counter, "description", new_text(label.description));
        put(counter, "unit", new_text(label.unit));
        put(counter, "runs", runs);
    }
}

struct error *document_add_timeline(struct document *document, const struct query *query,
                                    const struct steps *steps, bool *has_weight)
{
    TRY(add_tasks(document, query, steps, has_weight));
    add_threads(document, query, has_weight);
    add_steering(document, query, steps);
    add_counters(document, query, steps);
    return NULL;
}
