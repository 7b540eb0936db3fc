#include "client/query/machine.h"

#include <math.h>

#define SHORTEST_STEP_US 500000

struct steps steps_of(const struct query *query, size_t most)
{
    uint64_t end_us = 0;
    VEC_FOREACH(stream, &query->profile->streams)
        end_us = MAX(end_us, MIN(stream->end_us, MAX_TIME_US));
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
static void add_part(struct statistic *statistic, const struct reading_point *point, bool level,
                     uint64_t begin_us, uint64_t end_us)
{
    begin_us = MAX(begin_us, point->begin_us);
    end_us = MIN(end_us, point->end_us);
    if (begin_us >= end_us)
        return;
    double seconds = (double)(end_us - begin_us) / 1e6;
    double whole = (double)(point->end_us - point->begin_us) / 1e6;
    double mean = (double)point->value / (level ? 1 : whole);
    statistic->covered_s += seconds;
    statistic->sum += mean * seconds;
    /* The kernel counts in ticks, so a rate over a moment is mostly rounding. */
    if (level || whole >= 0.2 || point->begin_us < SHORTEST_STEP_US / 2)
        statistic->peak = fmax(statistic->peak, mean);
}

struct machine_step *machine_over(const struct profile *profile, const struct steps *steps)
{
    struct machine_step *machine = xcalloc(steps->count, sizeof(*machine));
    VEC_FOREACH(point, &profile->readings) {
        if (point->process)
            continue;
        uint64_t from = MAX(point->begin_us, steps->begin_us) - steps->begin_us;
        for (size_t i = from / steps->step_us; i < steps->count; i++) {
            uint64_t begin_us = steps->begin_us + i * steps->step_us;
            if (begin_us >= point->end_us)
                break;
            add_part(&machine[i].counters[point->counter], point, counter_is_level(point->counter),
                     begin_us, MIN(begin_us + steps->step_us, steps->end_us));
        }
    }
    return machine;
}

static int by_cpu_time(const void *a, const void *b)
{
    const struct other_process *left = a, *right = b;
    return (left->cpu.sum < right->cpu.sum) - (left->cpu.sum > right->cpu.sum);
}

void machine_others(const struct profile *profile, const struct steps *window, other_list *others)
{
    AUTO(map_deinit) struct map by_pid = {0};
    VEC_FOREACH(point, &profile->readings) {
        if (!point->process || point->end_us <= window->begin_us ||
            point->begin_us >= window->end_us)
            continue;
        struct map_slot *slot = map_put(&by_pid, point->pid);
        if (!slot->number || others->items[slot->number - 1].name != point->process) {
            VEC_PUSH(others, {.pid = point->pid, .name = point->process});
            slot->number = others->count;
        }
        add_part(&others->items[slot->number - 1].cpu, point, false, window->begin_us,
                 window->end_us);
    }
    VEC_FOREACH(other, others)
        other->cpu.covered_s = (double)(window->end_us - window->begin_us) / 1e6;
    if (others->count)
        qsort(others->items, others->count, sizeof(*others->items), by_cpu_time);
}
