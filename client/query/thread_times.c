#include "client/query/thread_times.h"

#include "client/query/machine.h"

#include <math.h>

/* Within a step, the threads are taken to have run as evenly as they could. */
#define STEP_US 20000
#define MOST_STEPS 1000000

struct adding {
    const struct profile *profile;
    struct thread_time *lives;
};

static void add_part(void *context, const struct sample_part *part)
{
    struct adding *adding = context;
    const struct thread *thread = &adding->profile->threads.items[part->sample->thread];
    struct thread_time *life = &adding->lives[thread->life];
    life->thread = MAX(life->thread, thread);
    life->waits += part->waits;
    life->samples += !part->cause && !node_is_pseudo(part->sample->node);
    *(!part->cause                          ? &life->split.running_s
      : part->sample->node == NODE_RUNNABLE ? &life->split.runnable_s
                                            : &life->split.blocked_s) += part->weight;
}

static struct thread_time *add_up(const struct query *query, size_t count)
{
    struct adding adding = {query->profile, xcalloc(count, sizeof(*adding.lives))};
    selection_each(query, METRIC_CPU, add_part, &adding);
    selection_each(query, METRIC_WAIT, add_part, &adding);
    return adding.lives;
}

void thread_times_init(struct thread_times *times, const struct query *query)
{
    *times = (struct thread_times){0};
    VEC_FOREACH(thread, &query->profile->threads)
        times->count = MAX(times->count, thread->life + 1);
    times->lives = add_up(query, times->count);
    /* A thread is not idle just because its work was filtered out. */
    const struct filter *filter = query->filter;
    struct filter window = {.begin_us = filter->begin_us, .end_us = filter->end_us};
    AUTO_FREE struct thread_time *unfiltered =
        filter->focus || filter->modules || filter->threads || filter->tasks || filter->slowest
            ? add_up(&(struct query){query->profile, query->names, &window}, times->count)
            : NULL;

    for (size_t i = 0; i < times->count; i++) {
        struct thread_time *life = &times->lives[i];
        struct time_split whole = unfiltered ? unfiltered[i].split : life->split;
        life->idle = life->thread && whole.running_s == 0 && whole.runnable_s == 0;
        times->idle_count += life->idle;
        times->active_count += life->thread && !life->idle;
        times->active.running_s += life->split.running_s;
        times->active.runnable_s += life->split.runnable_s;
        *(life->idle ? &times->idle_s : &times->active.blocked_s) += life->split.blocked_s;
    }
}

void thread_times_deinit(struct thread_times *times)
{
    free(times->lives);
}

struct stepping {
    const struct profile *profile;
    struct steps *steps; /* by stream */
    size_t *first_step;  /* likewise, among those of all */
    struct ran {
        size_t step;
        uint64_t ns;
    } * latest;        /* by life: samples mostly come in order, and these spare the map */
    struct map ran_ns; /* by step and life */
};

static void settle(struct stepping *stepping, uint32_t life)
{
    struct ran *latest = &stepping->latest[life];
    if (latest->ns)
        map_put(&stepping->ran_ns, (uint64_t)latest->step << 32 | life)->number += latest->ns;
    latest->ns = 0;
}

static void add_run(struct stepping *stepping, uint32_t life, size_t step, uint64_t ns)
{
    struct ran *latest = &stepping->latest[life];
    if (latest->step != step)
        settle(stepping, life);
    latest->step = step;
    latest->ns += ns;
}

/* A sample stands for the time just before it, which may reach into the step before. */
static void add_to_steps(void *context, const struct sample_part *part)
{
    struct stepping *stepping = context;
    const struct thread *thread = &stepping->profile->threads.items[part->sample->thread];
    const struct steps *steps = &stepping->steps[thread->stream];
    if (!steps->count)
        return;
    uint64_t since_us = MIN((uint64_t)part->sample->time_us, steps->end_us - 1) - steps->begin_us;
    uint64_t step = since_us / steps->step_us, first = stepping->first_step[thread->stream];
    uint64_t all_ns = (uint64_t)(fmin(part->weight, 1e6) * 1e9);
    uint64_t here_ns = step ? MIN(all_ns, since_us % steps->step_us * 1000) : all_ns;
    if (here_ns < all_ns)
        add_run(stepping, thread->life, first + step - 1, all_ns - here_ns);
    add_run(stepping, thread->life, first + step, here_ns);
}

static uint64_t length_of(const struct steps *steps, uint64_t step)
{
    return MIN(steps->step_us, steps->end_us - steps->begin_us - step * steps->step_us);
}

static void add_level(seconds_list *levels, size_t level, double seconds)
{
    while (seconds > 0 && levels->count <= level)
        VEC_PUSH(levels, 0);
    if (seconds > 0)
        levels->items[level] += seconds;
}

static struct steps steps_in(const struct query *query, size_t stream)
{
    const struct filter *filter = query->filter;
    struct steps steps = {
        .begin_us = filter->begin_us,
        .end_us = MIN(query->profile->streams.items[stream].end_us, filter->end_us ?: UINT64_MAX)};
    if (steps.end_us <= steps.begin_us || !filter_takes_stream(filter, stream))
        return steps;
    uint64_t length_us = steps.end_us - steps.begin_us;
    steps.step_us = MAX(STEP_US, length_us / (MOST_STEPS / query->profile->streams.count));
    steps.count = howmany(length_us, steps.step_us);
    return steps;
}

void concurrency_of(const struct query *query, seconds_list *levels)
{
    const struct profile *profile = query->profile;
    AUTO_FREE struct steps *steps = xcalloc(profile->streams.count, sizeof(*steps));
    AUTO_FREE size_t *first_step = xcalloc(profile->streams.count + 1, sizeof(*first_step));
    for (size_t id = 0; id < profile->streams.count; id++) {
        steps[id] = steps_in(query, id);
        first_step[id + 1] = first_step[id] + steps[id].count;
    }
    /* There are no more lives than threads. */
    AUTO_FREE struct ran *latest = xcalloc(profile->threads.count, sizeof(*latest));
    AUTO_FREE uint32_t *stream_of = xcalloc(profile->threads.count, sizeof(*stream_of));
    struct stepping stepping = {profile, steps, first_step, latest, .ran_ns = {0}};
    selection_each(query, METRIC_CPU, add_to_steps, &stepping);
    VEC_FOREACH(thread, &profile->threads) {
        settle(&stepping, thread->life);
        stream_of[thread->life] = thread->stream;
    }

    AUTO_FREE double *busy = xcalloc(first_step[profile->streams.count], sizeof(*busy));
    MAP_FOREACH(slot, &stepping.ran_ns) {
        uint64_t step = map_key(slot) >> 32, stream = stream_of[(uint32_t)map_key(slot)];
        uint64_t length_us = length_of(&steps[stream], step - first_step[stream]);
        busy[step] += fmin((double)slot->number / 1e3 / (double)length_us, 1);
    }
    map_deinit(&stepping.ran_ns);
    for (size_t id = 0; id < profile->streams.count; id++) {
        double cpus = profile->streams.items[id].header->host->cpus ?: UINT16_MAX;
        for (size_t step = 0; step < steps[id].count; step++) {
            double seconds = (double)length_of(&steps[id], step) / 1e6;
            double whole, part = modf(fmin(busy[first_step[id] + step], cpus), &whole);
            add_level(levels, (size_t)whole, (1 - part) * seconds);
            add_level(levels, (size_t)whole + 1, part * seconds);
        }
    }
}
