#include "client/export/extract_context.h"

#include "common/clock.h"
#include "common/counters.h"
#include "common/message.h"

#include <math.h>

/* The part of a stretch of time that is in the window. */
struct overlap {
    uint64_t begin_us, end_us;
    double share;
};

static bool is_inside(const struct filter *filter, uint64_t time_us)
{
    return time_us >= filter->begin_us && time_us < (filter->end_us ?: UINT64_MAX);
}

static struct overlap overlap_of(const struct filter *filter, uint64_t begin_us, uint64_t end_us)
{
    struct overlap part = {extract_time(filter, begin_us), extract_time(filter, end_us),
                           is_inside(filter, begin_us)};
    if (end_us > begin_us)
        part.share = (double)(part.end_us - part.begin_us) / (double)(end_us - begin_us);
    return part;
}

static uint64_t share_of(uint64_t amount, double share)
{
    return share >= 1 ? amount : saturate(round((double)amount * share));
}

static void add_tally(struct encoder *encoder, const struct task_tally *tally, struct overlap part)
{
    uint64_t count = share_of(tally->count, part.share);
    if (!count)
        return;
    if (part.end_us > encoder->batch->end_us) {
        encoder_flush(encoder);
        if (part.begin_us > encoder->batch->end_us) {
            encoder->batch->end_us = part.begin_us;
            encoder_flush(encoder);
        }
        encoder->batch->end_us = part.end_us;
    }
    uint32_t name = encoder_task(encoder, tally->task);
    Pb__Tasks *tasks = encoder->columns->tasks;
    APPEND(encoder, tasks, tally_thread, encoder_thread(encoder, tally->thread));
    APPEND(encoder, tasks, tally_name, name);
    APPEND(encoder, tasks, tally_count, count);
    APPEND(encoder, tasks, tally_ns,
           share_of(tally->total_ns, (double)count / (double)tally->count));
    encoder_flush_if_full(encoder);
}

/* One that began earlier still holds samples. It is cut, and so no longer counts as finished. */
static void add_instance(struct encoder *encoder, const struct task_instance *instance,
                         uint64_t window_ns, uint64_t *previous_ns)
{
    uint32_t name = encoder_task(encoder, instance->task);
    Pb__Tasks *tasks = encoder->columns->tasks;
    uint32_t row = (uint32_t)tasks->n_thread;
    uint64_t begin_ns = MAX(instance->begin_ns, window_ns) - window_ns;
    APPEND(encoder, tasks, thread, encoder_thread(encoder, instance->thread));
    APPEND(encoder, tasks, name, name);
    APPEND(encoder, tasks, begin, (int64_t)(begin_ns - (row ? *previous_ns : 0)));
    APPEND(encoder, tasks, length, instance->end_ns - window_ns - begin_ns);
    if (instance->unfinished || instance->begin_ns < window_ns)
        APPEND(encoder, tasks, unfinished, row);
    if (instance->interrupted)
        APPEND(encoder, tasks, interrupted, row);
    *previous_ns = begin_ns;
    encoder_flush_if_full(encoder);
}

void extract_tasks(struct encoder *encoder, const struct filter *filter,
                   const struct stream *stream, const struct stream_tasks *tasks)
{
    VEC_FOREACH(tally, &tasks->tallies)
        add_tally(encoder, *tally, overlap_of(filter, (*tally)->begin_us, (*tally)->end_us));
    encoder_flush(encoder);
    encoder->batch->end_us = extract_time(filter, stream->end_us);

    pb__tasks__init(encoder->columns->tasks = NEW(Pb__Tasks));
    encoder->columns->tasks->dropped = stream->dropped_tasks;
    encoder->columns->tasks->unplaced = stream->unplaced_tasks;
    uint64_t window_ns = filter->begin_us * NS_PER_US, previous_ns = 0;
    VEC_FOREACH(each, &tasks->instances) {
        const struct task_instance *instance = *each;
        if (is_inside(filter, instance->begin_ns / NS_PER_US) ||
            (instance->begin_ns < window_ns && instance->end_ns > window_ns))
            add_instance(encoder, instance, window_ns, &previous_ns);
    }
}

static bool is_about_processes(const struct reading_point *point)
{
    return point->process || point->counter == COUNTER(PROGRAM_RESIDENT) ||
           (point->counter >= COUNTER(PROGRAM_READ) &&
            point->counter <= COUNTER(PROGRAM_DISK_WRITTEN));
}

static void add_reading(struct encoder *encoder, const struct reading_point *point,
                        struct overlap part)
{
    Pb__Columns *columns = encoder->columns;
    Pb__Reading *reading = columns->n_readings ? columns->readings[columns->n_readings - 1] : NULL;
    uint64_t length_us = part.end_us - part.begin_us;
    if (!reading || reading->end_us != part.end_us || reading->length_us != length_us) {
        pb__reading__init(reading = NEW(Pb__Reading));
        reading->end_us = part.end_us;
        reading->length_us = length_us;
        APPEND(encoder, columns, readings, reading);
    }
    if (point->process) {
        APPEND(encoder, reading, other_pid, point->pid);
        APPEND(encoder, reading, other_name, encoder_text(encoder, point->process));
        APPEND(encoder, reading, other_cpu_us, share_of(point->value, part.share));
    } else {
        APPEND(encoder, reading, counter, point->counter);
        APPEND(encoder, reading, value,
               share_of(point->value, counter_is_level(point->counter) ? 1 : part.share));
    }
}

static void add_pause(struct encoder *encoder, const struct pause *from, struct overlap part)
{
    Pb__Pause pause = PB__PAUSE__INIT;
    pause.begin_us = part.begin_us;
    pause.end_us = part.end_us;
    pause.active_us = share_of(from->end_us - from->begin_us - from->paused_us, part.share);
    APPEND(encoder, encoder->batch, pauses, encoder_copy(encoder, &pause.base));
}

/* Nobody knows when in its time the samples were lost, so a loss is kept whole. */
static void add_loss(struct encoder *encoder, const struct loss *from, struct overlap part)
{
    Pb__Loss loss = PB__LOSS__INIT;
    loss.cause = from->cause;
    loss.samples = from->samples;
    loss.begin_us = part.begin_us;
    loss.end_us = part.end_us;
    APPEND(encoder, encoder->batch, losses, encoder_copy(encoder, &loss.base));
}

static void add_mark(struct encoder *encoder, const struct mark *from, uint64_t time_us)
{
    Pb__Mark mark = PB__MARK__INIT;
    mark.time_us = time_us;
    mark.text = bytes_of(from->text);
    APPEND(encoder, encoder->batch, marks, encoder_copy(encoder, &mark.base));
}

void extract_context(struct encoder *encoder, const struct filter *filter,
                     const struct stream *stream)
{
    for (size_t i = 0; i < stream->reading_count; i++) {
        const struct reading_point *point =
            &encoder->profile->readings.items[stream->first_reading + i];
        struct overlap part = overlap_of(filter, point->begin_us, point->end_us);
        if (part.share > 0 && !(filter->pids.count && is_about_processes(point)))
            add_reading(encoder, point, part);
        encoder_flush_if_full(encoder);
    }
    VEC_FOREACH(pause, &stream->pauses) {
        struct overlap part = overlap_of(filter, pause->begin_us, pause->end_us);
        if (part.share > 0)
            add_pause(encoder, pause, part);
        encoder_flush_if_full(encoder);
    }
    VEC_FOREACH(loss, &stream->losses) {
        struct overlap part = overlap_of(filter, loss->begin_us, loss->end_us);
        if (part.share > 0)
            add_loss(encoder, loss, part);
        encoder_flush_if_full(encoder);
    }
    /* A mark does not say which process set it, and its text may be that process's secret. */
    VEC_FOREACH(mark, &stream->marks) {
        if (!filter->pids.count && is_inside(filter, mark->time_us))
            add_mark(encoder, mark, extract_time(filter, mark->time_us));
        encoder_flush_if_full(encoder);
    }
}
