#include "client/query/machine.h"

#include <math.h>

#define SHORTEST_STEP_US 500000

struct steps steps_of(const struct query *query, size_t most)
{
    uint64_t end_us = 0;
    STREAMS_FOREACH(stream, query) {
        end_us = MAX(end_us, MIN(stream->end_us, MAX_TIME_US));
    }
    const struct filter *filter = query->filter;
    end_us = filter->end_us ? MIN(end_us, filter->end_us) : end_us;
    struct steps steps = {.begin_us = MIN(filter->begin_us, end_us), .end_us = end_us};
    uint64_t length = end_us - steps.begin_us;

    /* 0.5, 1, 2, 5, 10, 20, 50 seconds, and so on. */
    steps.step_us = SHORTEST_STEP_US;
    for (unsigned turn = 0; howmany(length, steps.step_us) > most; turn++)
        steps.step_us = steps.step_us * (turn % 3 == 2 ? 5 : 4) / 2;
    steps.count = MAX(howmany(length, steps.step_us), 1);
    return steps;
}

/* Adds the part of a reading that lies between two times. */
static void add_part(struct statistic *statistic, const struct stream *stream,
                     const struct reading_point *point, uint64_t begin_us, uint64_t end_us)
{
    bool level = !point->process && counter_is_level(point->counter);
    begin_us = MAX(begin_us, point->begin_us);
    end_us = MIN(end_us, point->end_us);
    if (begin_us >= end_us)
        return;
    double seconds = (double)(end_us - begin_us) / 1e6;
    double whole = (double)(point->end_us - point->begin_us) / 1e6;
    double mean = (double)point->value / (level ? 1 : whole);
    statistic->covered_s += seconds;
    statistic->cpu_s += seconds * MAX(stream->header->host->cpus, 1);
    statistic->sum += mean * seconds;
    /* The kernel counts in ticks, so a rate over a moment is mostly rounding. */
    if (level || whole >= 0.2 || point->begin_us < SHORTEST_STEP_US / 2) {
        statistic->peak = fmax(statistic->peak, mean);
        statistic->peak_a_cpu =
            fmax(statistic->peak_a_cpu, mean / MAX(stream->header->host->cpus, 1));
    }
}

static void add_counters(struct machine_step *machine, const struct profile *profile,
                         const struct stream *stream, const struct steps *steps)
{
    for (size_t at = 0; at < stream->reading_count; at++) {
        const struct reading_point *point = &profile->readings.items[stream->first_reading + at];
        if (point->process)
            continue;
        uint64_t from = MAX(point->begin_us, steps->begin_us) - steps->begin_us;
        for (size_t i = from / steps->step_us; i < steps->count; i++) {
            uint64_t begin_us = steps->begin_us + i * steps->step_us;
            if (begin_us >= point->end_us)
                break;
            add_part(&machine[i].counters[point->counter], stream, point, begin_us,
                     MIN(begin_us + steps->step_us, steps->end_us));
        }
    }
}

struct machine_step *machine_over(const struct query *query, const struct steps *steps)
{
    struct machine_step *machine = xcalloc(steps->count, sizeof(*machine));
    STREAMS_FOREACH(stream, query) {
        add_counters(machine, query->profile, stream, steps);
    }
    return machine;
}

static int by_cpu_time(const void *a, const void *b)
{
    const struct other_process *left = a, *right = b;
    return (left->cpu.sum < right->cpu.sum) - (left->cpu.sum > right->cpu.sum);
}

static void add_others(other_list *others, const struct profile *profile,
                       const struct stream *stream, const struct steps *window)
{
    AUTO(map_deinit) struct map by_pid = {0};
    size_t first = others->count;
    for (size_t at = 0; at < stream->reading_count; at++) {
        const struct reading_point *point = &profile->readings.items[stream->first_reading + at];
        if (!point->process || point->end_us <= window->begin_us ||
            point->begin_us >= window->end_us)
            continue;
        struct map_slot *slot = map_put(&by_pid, point->pid);
        if (!slot->number || others->items[slot->number - 1].name != point->process) {
            VEC_PUSH(others, {.pid = point->pid, .name = point->process, .host = stream->host});
            slot->number = others->count;
        }
        add_part(&others->items[slot->number - 1].cpu, stream, point, window->begin_us,
                 window->end_us);
    }
    uint64_t end_us = CLAMP(stream->end_us, window->begin_us, window->end_us);
    for (size_t i = first; i < others->count; i++)
        others->items[i].cpu.covered_s = (double)(end_us - window->begin_us) / 1e6;
}

void machine_others(const struct query *query, const struct steps *window, other_list *others)
{
    STREAMS_FOREACH(stream, query) {
        add_others(others, query->profile, stream, window);
    }
    if (others->count)
        qsort(others->items, others->count, sizeof(*others->items), by_cpu_time);
}
