#include "client/store/gaps.h"

#include "client/store/steering.h"
#include "common/clock.h"
#include "common/counters.h"

struct gap {
    uint64_t begin_us, end_us;
};

void gaps_init(struct gaps *gaps, const struct profile *profile)
{
    *gaps = (struct gaps){.first_sighting = profile->sightings.count,
                          .first_reading = profile->readings.count,
                          .first_instance = profile->instances.count,
                          .first_tally = profile->tallies.count};
    VEC_FOREACH(metric, &profile->metrics)
        VEC_PUSH(&gaps->first_sample, metric->samples.count);
}

void gaps_deinit(struct gaps *gaps)
{
    VEC_DEINIT(&gaps->spans);
    VEC_DEINIT(&gaps->first_sample);
}

void gaps_add(struct gaps *gaps, struct tables *tables, struct stream *stream,
              const Pb__Batch *batch)
{
    Pb__Pause pause = PB__PAUSE__INIT, *pauses = &pause;
    pause.begin_us = stream->end_us;
    pause.end_us = stream->end_us = CLAMP(batch->begin_us, stream->end_us, MAX_TIME_US);
    steering_log_add_batch(tables, stream, &(Pb__Batch){.n_pauses = 1, .pauses = &pauses});
    stream->has_gaps = true;
    VEC_PUSH(&gaps->spans, {pause.begin_us, pause.end_us});
    if (batch->cost && batch->cost->cpu_us > stream->agent_cpu_us)
        gaps->agent_cpu_us += batch->cost->cpu_us - stream->agent_cpu_us;
}

uint64_t gaps_origin_us(const struct gaps *gaps)
{
    return gaps->spans.items->begin_us ? 0 : gaps->spans.items->end_us;
}

static uint64_t less(uint64_t time, uint64_t origin)
{
    return time - MIN(time, origin);
}

static void shift_samples(const struct gaps *gaps, struct profile *profile, uint64_t origin_us)
{
    for (size_t id = 0; id < profile->metrics.count; id++) {
        __auto_type samples = &profile->metrics.items[id].samples;
        size_t first = id < gaps->first_sample.count ? gaps->first_sample.items[id] : 0;
        for (size_t i = first; i < samples->count; i++)
            samples->items[i].time_us = less(samples->items[i].time_us, origin_us) & MAX_TIME_US;
    }
    for (size_t i = gaps->first_sighting; i < profile->sightings.count; i++)
        profile->sightings.items[i].time_us = less(profile->sightings.items[i].time_us, origin_us);
}

/* A reading that began earlier keeps its rate. */
static void shift_readings(const struct gaps *gaps, struct profile *profile, uint64_t origin_us)
{
    for (size_t i = gaps->first_reading; i < profile->readings.count; i++) {
        struct reading_point *point = &profile->readings.items[i];
        double whole_us = (double)(point->end_us - point->begin_us);
        point->begin_us = less(point->begin_us, origin_us);
        point->end_us = less(point->end_us, origin_us);
        double left_us = (double)(point->end_us - point->begin_us);
        if (left_us < whole_us && (point->process || !counter_is_level(point->counter)))
            point->value = saturate((double)point->value * (left_us / whole_us));
    }
}

/* A task that began earlier keeps its length. */
static void shift_tasks(const struct gaps *gaps, struct profile *profile, uint64_t origin_us)
{
    for (size_t i = gaps->first_instance; i < profile->instances.count; i++) {
        struct task_instance *instance = &profile->instances.items[i];
        instance->begin_ns = less(instance->begin_ns, origin_us * NS_PER_US);
        instance->end_ns = less(instance->end_ns, origin_us * NS_PER_US);
    }
    for (size_t i = gaps->first_tally; i < profile->tallies.count; i++) {
        struct task_tally *tally = &profile->tallies.items[i];
        tally->begin_us = less(tally->begin_us, origin_us);
        tally->end_us = less(tally->end_us, origin_us);
    }
}

static void shift_stream(struct stream *stream, uint64_t origin_us)
{
    stream->header->start_unix_ns += origin_us * NS_PER_US;
    stream->end_us -= origin_us;
    VEC_FOREACH(loss, &stream->losses) {
        loss->begin_us = less(loss->begin_us, origin_us);
        loss->end_us = less(loss->end_us, origin_us);
    }
    VEC_FOREACH(mark, &stream->marks)
        mark->time_us = less(mark->time_us, origin_us);
    size_t kept = 0;
    VEC_FOREACH(pause, &stream->pauses) {
        struct pause shifted = {less(pause->begin_us, origin_us), less(pause->end_us, origin_us),
                                less(pause->paused_us, less(origin_us, pause->begin_us)),
                                less(pause->earlier_us, origin_us)};
        if (shifted.paused_us)
            stream->pauses.items[kept++] = shifted;
    }
    stream->pauses.count = kept;
}

char *gaps_settle(const struct gaps *gaps, struct profile *profile, struct stream *stream)
{
    if (!gaps->spans.count)
        return NULL;
    stream->agent_cpu_us = less(stream->agent_cpu_us, gaps->agent_cpu_us);
    const struct gap *gap = gaps->spans.items;
    uint64_t origin_us = gaps_origin_us(gaps);
    if (origin_us) {
        shift_samples(gaps, profile, origin_us);
        shift_readings(gaps, profile, origin_us);
        shift_tasks(gaps, profile, origin_us);
        shift_stream(stream, origin_us);
    }
    size_t within = gaps->spans.count - !gap->begin_us;
    if (!within)
        return NULL;
    gap += !gap->begin_us;
    return xasprintf("the time from %.1f s to %.1f s%s had left the target's spool before it was "
                     "fetched, and counts as paused",
                     (double)less(gap->begin_us, origin_us) / 1e6,
                     (double)less(gap->end_us, origin_us) / 1e6,
                     within > 1 ? ", like more that came later," : "");
}
