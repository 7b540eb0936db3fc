#include "client/store/steering.h"

#include <math.h>

#define MAX_TIME_NS (MAX_TIME_US * 1000)
#define MAX_COUNT (UINT64_C(1) << 36)

static uint64_t task_key(struct task task)
{
    return (uintptr_t)task.name << 2 | task.kind;
}

void steering_log_init(struct steering_log *log, const struct profile *profile)
{
    *log = (struct steering_log){.first_instance = profile->instances.count,
                                 .first_wait = profile->metrics.items[METRIC_WAIT].samples.count};
    for (size_t i = 0; i < profile->tasks.count; i++)
        map_put(&log->task_ids, task_key(profile->tasks.items[i]))->number = i + 1;
}

void steering_log_deinit(struct steering_log *log)
{
    map_deinit(&log->task_ids);
    map_deinit(&log->thread_names);
}

/* What one batch ends with and the next begins with is one pause. */
static void add_pause(struct stream *stream, const Pb__Pause *given)
{
    struct pause *last = stream->pauses.count ? &stream->pauses.items[stream->pauses.count - 1] : 0;
    struct pause pause = {.begin_us = MAX(given->begin_us, last ? last->end_us : 0),
                          .end_us = MIN(given->end_us, stream->end_us)};
    if (pause.end_us <= pause.begin_us || pause.end_us - pause.begin_us <= given->active_us)
        return;
    pause.paused_us = pause.end_us - pause.begin_us - given->active_us;
    pause.earlier_us = last ? last->earlier_us + last->paused_us : 0;
    if (last && last->end_us == pause.begin_us && !given->active_us &&
        last->paused_us == last->end_us - last->begin_us) {
        last->end_us = pause.end_us;
        last->paused_us += pause.paused_us;
    } else {
        VEC_PUSH(&stream->pauses, pause);
    }
}

void steering_log_add_batch(struct tables *tables, struct stream *stream, const Pb__Batch *batch)
{
    if (!tables_spend(tables, LIMIT_RECORDS, batch->n_marks + batch->n_pauses))
        return;
    for (size_t i = 0; i < batch->n_marks; i++)
        VEC_PUSH(&stream->marks, {MIN(batch->marks[i]->time_us, stream->end_us),
                                  tables_string(tables, batch->marks[i]->text), stream->host});
    for (size_t i = 0; i < batch->n_pauses; i++)
        add_pause(stream, batch->pauses[i]);
}

static bool all_below(const uint32_t *ids, size_t count, size_t limit)
{
    while (count > 0 && ids[count - 1] < limit)
        count--;
    return !count;
}

static bool is_sound(const Pb__Tasks *tasks, size_t threads)
{
    size_t names = tasks->n_names, listed = tasks->n_thread, tallies = tasks->n_tally_thread;
    return tasks->n_kinds == names && tasks->n_name == listed && tasks->n_begin == listed &&
           tasks->n_length == listed && tasks->n_tally_name == tallies &&
           tasks->n_tally_count == tallies && tasks->n_tally_ns == tallies &&
           tasks->n_thread_name == tasks->n_named_thread &&
           all_below(tasks->thread, listed, threads) && all_below(tasks->name, listed, names) &&
           all_below(tasks->unfinished, tasks->n_unfinished, listed) &&
           all_below(tasks->interrupted, tasks->n_interrupted, listed) &&
           all_below(tasks->tally_thread, tallies, threads) &&
           all_below(tasks->tally_name, tallies, names) &&
           all_below(tasks->named_thread, tasks->n_named_thread, threads) &&
           all_below(tasks->thread_name, tasks->n_named_thread, names);
}

static uint32_t task_id(struct steering_log *log, struct profile *profile, struct task task)
{
    struct map_slot *slot = map_put(&log->task_ids, task_key(task));
    if (!slot->number) {
        VEC_PUSH(&profile->tasks, task);
        slot->number = profile->tasks.count;
    }
    return (uint32_t)slot->number - 1;
}

bool steering_log_add_tasks(struct steering_log *log, const struct segment *segment,
                            const Pb__Tasks *tasks, uint64_t begin_us)
{
    struct tables *tables = segment->tables;
    struct profile *profile = tables->profile;
    struct stream *stream = &profile->streams.items[segment->stream];
    if (!tasks || !is_sound(tasks, segment->threads.count) ||
        !tables_spend(tables, LIMIT_TASKS, tasks->n_thread + tasks->n_tally_thread))
        return !tasks;
    AUTO_FREE struct task *named = xcalloc(tasks->n_names + 1, sizeof(*named));
    for (size_t i = 0; i < tasks->n_names; i++)
        named[i] = (struct task){tables_string(tables, tasks->names[i]),
                                 MIN((unsigned)tasks->kinds[i], PB__TASK_KIND__TASK_KIND_EVENT)};
    const uint32_t *threads = segment->threads.items;

    size_t first = profile->instances.count;
    uint64_t time_ns = 0;
    for (size_t i = 0; i < tasks->n_thread; i++) {
        time_ns += (uint64_t)tasks->begin[i];
        uint64_t begin_ns = MIN(time_ns, MAX_TIME_NS), length = MIN(tasks->length[i], MAX_TIME_NS);
        VEC_PUSH(&profile->instances,
                 {begin_ns, begin_ns + length, length, threads[tasks->thread[i]],
                  task_id(log, profile, named[tasks->name[i]]), false, false});
    }
    for (size_t i = 0; i < tasks->n_unfinished; i++)
        profile->instances.items[first + tasks->unfinished[i]].unfinished = true;
    for (size_t i = 0; i < tasks->n_interrupted; i++)
        profile->instances.items[first + tasks->interrupted[i]].interrupted = true;
    for (size_t i = 0; i < tasks->n_tally_thread; i++)
        VEC_PUSH(&profile->tallies,
                 {begin_us, stream->end_us, CLAMP(tasks->tally_count[i], 1, MAX_COUNT),
                  tasks->tally_ns[i], threads[tasks->tally_thread[i]],
                  task_id(log, profile, named[tasks->tally_name[i]])});
    for (size_t i = 0; i < tasks->n_named_thread; i++)
        map_put(&log->thread_names, profile->threads.items[threads[tasks->named_thread[i]]].life)
            ->pointer = (void *)named[tasks->thread_name[i]].name;
    stream->dropped_tasks += MIN(tasks->dropped, MAX_COUNT);
    stream->unplaced_tasks += MIN(tasks->unplaced, MAX_COUNT);
    return true;
}

/* The first pause that ends after that time, or the count. */
static size_t pause_after(const struct stream *stream, double time_us)
{
    size_t low = 0, high = stream->pauses.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((double)stream->pauses.items[middle].end_us <= time_us)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static double paused_until(const struct stream *stream, double time_us)
{
    const struct pause *pause =
        &stream->pauses.items[MIN(pause_after(stream, time_us), stream->pauses.count - 1)];
    double share = (time_us - (double)pause->begin_us) / (double)(pause->end_us - pause->begin_us);
    return (double)pause->earlier_us + (double)pause->paused_us * CLAMP(share, 0, 1);
}

double stream_paused_us(const struct stream *stream, double begin_us, double end_us)
{
    return stream->pauses.count && end_us > begin_us
               ? paused_until(stream, end_us) - paused_until(stream, begin_us)
               : 0;
}

/* Returns the share of their weight that is left. */
static double clip_sightings(struct profile *profile, const struct stream *stream,
                             const struct wait *wait)
{
    double before = 0, after = 0;
    for (size_t i = 0; i < wait->sightings; i++) {
        struct sighting *seen = &profile->sightings.items[wait->first_sighting + i];
        double begin_us = (double)seen->time_us, length_us = (double)MAX(seen->length_us, 1);
        before += seen->weight;
        seen->weight *= 1 - stream_paused_us(stream, begin_us, begin_us + length_us) / length_us;
        after += seen->weight;
    }
    return after > 0 ? after / before : 0;
}

/* Short pauses only lighten a wait. A long one cuts it in two, so that --time stays right. */
#define CUTS_WAITS_US 100000

static void clip_waits(const struct steering_log *log, struct tables *tables,
                       const struct stream *stream)
{
    __auto_type waits = &tables->profile->metrics.items[METRIC_WAIT].samples;
    VEC(struct pause) long_ones = {0};
    VEC_FOREACH(pause, &stream->pauses) {
        if (pause->paused_us >= CUTS_WAITS_US &&
            pause->paused_us == pause->end_us - pause->begin_us)
            VEC_PUSH(&long_ones, *pause);
    }
    struct stream cuts = {.pauses = {long_ones.items, long_ones.count}};
    for (size_t i = log->first_wait; i < waits->count; i++) {
        struct sample sample = waits->items[i];
        struct wait wait = tables->profile->waits.items[i];
        if (wait.sightings) {
            waits->items[i].weight *= clip_sightings(tables->profile, stream, &wait);
            continue;
        }
        uint64_t begin_us = sample.time_us, end_us = begin_us + wait.span_us;
        double density = sample.weight / (double)MAX(wait.span_us, 1);
        size_t next = pause_after(&cuts, (double)begin_us);
        const struct pause *cut = next < long_ones.count ? &long_ones.items[next] : NULL;
        if (cut && cut->end_us < end_us && tables_spend(tables, LIMIT_SAMPLES, 1)) {
            sample.time_us = cut->end_us & MAX_TIME_US;
            sample.weight = density * (double)(end_us - cut->end_us);
            VEC_PUSH(waits, sample);
            VEC_PUSH(&tables->profile->waits, {end_us - cut->end_us, wait.cause, 0, 0, 0});
        }
        if (cut && cut->begin_us < end_us)
            end_us = MAX(begin_us, cut->begin_us);
        tables->profile->waits.items[i].span_us = end_us - begin_us;
        waits->items[i].weight =
            density * fmax(0, (double)(end_us - begin_us) -
                                  stream_paused_us(stream, (double)begin_us, (double)end_us));
    }
    VEC_DEINIT(&long_ones);
}

void steering_log_settle(struct steering_log *log, struct tables *tables,
                         const struct stream *stream)
{
    struct profile *profile = tables->profile;
    VEC_FOREACH(thread, &profile->threads)
        thread->name = map_pointer(&log->thread_names, thread->life) ?: thread->name;
    if (!stream->pauses.count)
        return;
    for (size_t i = log->first_instance; i < profile->instances.count; i++) {
        struct task_instance *instance = &profile->instances.items[i];
        uint64_t paused_ns =
            saturate(1e3 * stream_paused_us(stream, (double)instance->begin_ns / 1e3,
                                            (double)instance->end_ns / 1e3));
        if (instance->interrupted)
            instance->length_ns -= MIN(instance->length_ns, paused_ns);
    }
    if (!stream->header->extract)
        clip_waits(log, tables, stream);
}
