#include "client/store/readings.h"

#include "common/counters.h"

static bool is_sound(const Pb__Reading *reading)
{
    return reading->length_us && reading->length_us <= reading->end_us &&
           reading->end_us <= MAX_TIME_US && reading->n_value == reading->n_counter &&
           reading->n_other_name == reading->n_other_pid &&
           reading->n_other_cpu_us == reading->n_other_pid;
}

/* Readings come at uneven intervals, so only the next one tells how long a level stood. */
static void end_previous_level(struct profile *profile, const struct stream *stream,
                               uint32_t counter, uint64_t read_us, uint64_t end_us)
{
    size_t count = profile->readings.count;
    for (size_t back = 1; back <= MIN(count - stream->first_reading, 2 * COUNTER_LIMIT); back++) {
        struct reading_point *point = &profile->readings.items[count - back];
        if (point->process || point->counter != counter)
            continue;
        if (point->begin_us <= read_us && read_us <= point->end_us)
            point->end_us = end_us;
        return;
    }
}

/* A level was read at one moment, and stands for the time that is nearest to it. */
static void add_counter(struct profile *profile, struct reading_point point, uint32_t counter,
                        uint64_t value)
{
    point.counter = counter;
    point.value = value;
    const struct stream *stream = &profile->streams.items[profile->streams.count - 1];
    if (counter_is_level(counter) && !stream->header->extract) {
        uint64_t length = point.end_us - point.begin_us;
        point.begin_us += point.begin_us < length / 4 ? 0 : length / 2;
        end_previous_level(profile, stream, counter, point.end_us - length, point.begin_us);
        point.end_us += length / 2;
    }
    VEC_PUSH(&profile->readings, point);
}

void readings_add(struct tables *tables, const Pb__Columns *columns)
{
    for (size_t i = 0; i < columns->n_readings; i++) {
        const Pb__Reading *given = columns->readings[i];
        if (!is_sound(given) ||
            !tables_spend(tables, LIMIT_RECORDS, given->n_counter + given->n_other_pid))
            continue;
        struct reading_point point = {.begin_us = given->end_us - given->length_us,
                                      .end_us = given->end_us};
        for (size_t j = 0; j < given->n_counter; j++) {
            if (given->counter[j] < COUNTER_LIMIT)
                add_counter(tables->profile, point, given->counter[j], given->value[j]);
        }
        for (size_t j = 0; j < given->n_other_pid; j++) {
            point.pid = given->other_pid[j];
            point.process = tables_string(tables, given->other_name[j]);
            point.value = given->other_cpu_us[j];
            VEC_PUSH(&tables->profile->readings, point);
        }
    }
}
