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
    struct steps steps;
    struct map ran_ns; /* by step and life */
};

/* A sample stands for the time just before it, which may reach into the step before. */
static void add_to_steps(void *context, const struct sample_part *part)
{
    struct stepping *stepping = context;
    const struct steps *steps = &stepping->steps;
    uint64_t since_us = MIN((uint64_t)part->sample->time_us, steps->end_us - 1) - steps->begin_us;
    uint64_t step = since_us / steps->step_us,
             life = stepping->profile->threads.items[part->sample->thread].life;
    uint64_t all_ns = (uint64_t)(fmin(part->weight, 1e6) * 1e9);
    uint64_t here_ns = step ? MIN(all_ns, since_us % steps->step_us * 1000) : all_ns;
    map_put(&stepping->ran_ns, step << 32 | life)->number += here_ns;
    if (here_ns < all_ns)
        map_put(&stepping->ran_ns, (step - 1) << 32 | life)->number += all_ns - here_ns;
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

void concurrency_of(const struct query *query, seconds_list *levels)
{
    struct steps steps = steps_of(query, 1);
    if (steps.end_us <= steps.begin_us)
        return;
    steps.step_us = MAX(STEP_US, (steps.end_us - steps.begin_us) / MOST_STEPS);
    steps.count = (steps.end_us - steps.begin_us - 1) / steps.step_us + 1;
    struct stepping stepping = {.profile = query->profile, .steps = steps};
    selection_each(query, METRIC_CPU, add_to_steps, &stepping);

    AUTO_FREE double *busy = xcalloc(steps.count, sizeof(*busy));
    MAP_FOREACH(slot, &stepping.ran_ns) {
        uint64_t step = map_key(slot) >> 32;
        uint64_t length_us = length_of(&steps, step);
        busy[step] += fmin((double)slot->number / 1e3 / (double)length_us, 1);
    }
    map_deinit(&stepping.ran_ns);
    double cpus = 0;
    VEC_FOREACH(stream, &query->profile->streams)
        cpus += stream->header->host->cpus ?: UINT16_MAX;
    for (size_t step = 0; step < steps.count; step++) {
        uint64_t length_us = length_of(&steps, step);
        double whole, part = modf(fmin(busy[step], cpus), &whole);
        add_level(levels, (size_t)whole, (1 - part) * (double)length_us / 1e6);
        add_level(levels, (size_t)whole + 1, part * (double)length_us / 1e6);
    }
}
