#include "client/store/waits.h"

#include "common/message.h"

static bool is_sound(const struct wait_reader *reader, const Pb__Waits *waits, size_t rows,
                     struct id_table threads, struct id_table modules)
{
    bool sound =
        waits->n_cause == rows && waits->n_count == rows && waits->n_span_us == rows &&
        waits->n_closed_us == waits->n_closed_thread && waits->n_seen_us == waits->n_seen_row &&
        waits->n_seen_length_us == waits->n_seen_row && waits->n_seen_weight == waits->n_seen_row;
    for (size_t i = 0; sound && i < waits->n_seen_row; i++)
        sound = waits->seen_row[i] < rows && (!i || waits->seen_row[i] >= waits->seen_row[i - 1]);
    for (size_t i = 0; sound && i < waits->n_causes; i++)
        sound = waits->causes[i]->module <= modules.count;
    for (size_t i = 0; sound && i < rows; i++)
        sound = waits->cause[i] < reader->causes.count + waits->n_causes;
    for (size_t i = 0; sound && i < waits->n_closed_thread; i++)
        sound = waits->closed_thread[i] < threads.count;
    return sound;
}

static void add_cause(struct wait_reader *reader, struct tables *tables, const Pb__Cause *given,
                      struct id_table modules)
{
    bool known_kind = (unsigned)given->kind <= PB__WAIT_KIND__WAIT_KIND_RUNNABLE;
    struct cause cause = {.kind = known_kind ? given->kind : PB__WAIT_KIND__WAIT_KIND_SEEN,
                          .call = tables_string(tables, bytes_of(given->call)),
                          .object = tables_string(tables, given->object),
                          .address = given->address,
                          .variable = NO_VARIABLE,
                          .holder = given->holder};
    if (given->module)
        cause.variable = tables_location(tables, modules.ids[given->module - 1],
                                         LOCATION_OF_DATA | (given->address & (UINT64_MAX >> 2)));
    VEC_PUSH(&reader->causes, (uint32_t)tables->profile->causes.count);
    VEC_PUSH(&tables->profile->causes, cause);
}

static void end_row(struct profile *profile, size_t index, uint64_t end_us)
{
    struct sample *sample = &profile->metrics.items[METRIC_WAIT].samples.items[index];
    uint64_t begin_us = sample->time_us;
    profile->waits.items[index].span_us = CLAMP(end_us, begin_us, MAX_TIME_US) - begin_us;
    sample->weight = (double)profile->waits.items[index].span_us / 1e6;
}

static void close_row(struct wait_reader *reader, struct profile *profile, uint32_t thread,
                      uint64_t end_us)
{
    uint32_t life = profile->threads.items[thread].life;
    const struct map_slot *open = map_find(&reader->open, life);
    if (!open)
        return;
    end_row(profile, open->number, end_us);
    map_remove(&reader->open, life);
}

static void describe_row(struct wait_reader *reader, struct profile *profile, struct wait wait)
{
    static const uint32_t stand_ins[] = {[PB__WAIT_KIND__WAIT_KIND_UNSEEN] = NODE_UNSAMPLED,
                                         [PB__WAIT_KIND__WAIT_KIND_HIDDEN] = NODE_HIDDEN,
                                         [PB__WAIT_KIND__WAIT_KIND_RUNNABLE] = NODE_RUNNABLE};
    size_t index = profile->waits.count;
    struct sample *sample = &profile->metrics.items[METRIC_WAIT].samples.items[index];
    sample->node = stand_ins[profile->causes.items[wait.cause].kind] ?: sample->node;
    sample->cpu = CPU_UNKNOWN;
    wait.span_us = MIN(MAX(wait.span_us, (uint64_t)(sample->weight * 1e6 + 0.5)), MAX_TIME_US);
    VEC_PUSH(&profile->waits, wait);
    if (sample->weight > 0)
        return;
    close_row(reader, profile, sample->thread, sample->time_us);
    map_put(&reader->open, profile->threads.items[sample->thread].life)->number = index;
}

static void add_sightings(struct profile *profile, const Pb__Waits *waits, size_t first_row)
{
    for (size_t i = 0; i < waits->n_seen_row; i++) {
        size_t row = first_row + waits->seen_row[i];
        struct wait *wait = &profile->waits.items[row];
        if (!wait->sightings++)
            wait->first_sighting = (uint32_t)profile->sightings.count;
        uint64_t time_us = profile->metrics.items[METRIC_WAIT].samples.items[row].time_us;
        VEC_PUSH(&profile->sightings,
                 {time_us + MIN(waits->seen_us[i], wait->span_us),
                  MIN(waits->seen_length_us[i], wait->span_us), (double)waits->seen_weight[i]});
    }
}

bool wait_reader_add(struct wait_reader *reader, struct tables *tables, const Pb__Waits *waits,
                     struct id_table threads, struct id_table modules)
{
    struct profile *profile = tables->profile;
    size_t rows = profile->metrics.items[METRIC_WAIT].samples.count - profile->waits.count;
    for (size_t i = 0; !waits && i < rows; i++)
        describe_row(reader, profile, (struct wait){.cause = CAUSE_UNKNOWN, .count = 1});
    if (!waits)
        return true;
    if (!is_sound(reader, waits, rows, threads, modules) ||
        !tables_spend(tables, LIMIT_RECORDS, waits->n_causes + waits->n_seen_row))
        return false;
    for (size_t i = 0; i < waits->n_causes; i++)
        add_cause(reader, tables, waits->causes[i], modules);
    for (size_t i = 0; i < waits->n_closed_thread; i++)
        close_row(reader, profile, threads.ids[waits->closed_thread[i]], waits->closed_us[i]);
    for (size_t i = 0; i < rows; i++)
        describe_row(reader, profile,
                     (struct wait){waits->span_us[i], reader->causes.items[waits->cause[i]],
                                   waits->count[i], 0, 0});
    add_sightings(profile, waits, profile->waits.count - rows);
    reader->open_until_us = MAX(reader->open_until_us, waits->open_until_us);
    return true;
}

void wait_reader_end_segment(struct wait_reader *reader, struct profile *profile)
{
    MAP_FOREACH(slot, &reader->open)
        end_row(profile, slot->number, reader->open_until_us);
    map_deinit(&reader->open);
    VEC_DEINIT(&reader->causes);
    reader->open_until_us = 0;
}
