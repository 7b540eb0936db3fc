#include "client/store/profile.h"

#include "client/store/cpu_time.h"
#include "client/store/event_totals.h"
#include "client/store/failures.h"
#include "client/store/gaps.h"
#include "client/store/readings.h"
#include "client/store/salvage.h"
#include "client/store/sample_room.h"
#include "client/store/segment.h"
#include "client/store/steering.h"

#include <errno.h>

#define MAX_STREAMS 4096
#define MAX_NOTICES 100
/* Counters are capped so that their sums cannot wrap. */
#define MAX_COUNTER (UINT64_C(1) << 50)

struct stream_reader {
    struct tables *tables;
    struct stream *stream;
    struct segment segment;
    struct cpu_ledger ledger;
    struct event_ledger events;
    struct steering_log steering;
    struct gaps gaps;
    bool started, in_step; /* there has been a batch; the last one was decoded */
    uint64_t next_sequence;
    bool damaged;
    uint64_t damaged_at_us, resumed_at_us;
};

static void stream_reader_deinit(struct stream_reader *reader)
{
    segment_deinit(&reader->segment);
    cpu_ledger_deinit(&reader->ledger);
    event_ledger_deinit(&reader->events);
    steering_log_deinit(&reader->steering);
    gaps_deinit(&reader->gaps);
}

static bool header_is_sound(const Pb__Header *header)
{
    return header->host && header->n_metrics &&
           (header->metrics[0]->kind == PB__METRIC_KIND__METRIC_KIND_CPU_TIME ||
            header->metrics[0]->kind == PB__METRIC_KIND__METRIC_KIND_CPU_CYCLES);
}

static void adopt_header(struct stream_reader *reader, const Pb__Header *header)
{
    reader->stream->header = message_copy(&header->base);
    reader->stream->host =
        tables_string(reader->tables, header->label.len ? header->label : header->host->name);
    VEC_PUSH(&reader->segment.metrics, METRIC_CPU);
    for (size_t i = 1; i < header->n_metrics && !reader->tables->refusal; i++) {
        Pb__MetricKind kind = header->metrics[i]->kind;
        uint32_t metric = METRIC_SKIPPED;
        if (kind == PB__METRIC_KIND__METRIC_KIND_WAIT)
            metric = METRIC_WAIT;
        else if ((unsigned)kind <= PB__METRIC_KIND__METRIC_KIND_EVENT)
            metric = tables_event(reader->tables, header->metrics[i]->name);
        reader->stream->has_waits |= metric == METRIC_WAIT;
        VEC_PUSH(&reader->segment.metrics, metric);
    }
    reader->tables->profile->has_waits |= reader->stream->has_waits;
}

/* For a journal that was cut off before its first entry was whole. */
static void adopt_blank_header(struct stream_reader *reader)
{
    Pb__Host host = PB__HOST__INIT;
    Pb__Metric metric = PB__METRIC__INIT, *metrics = &metric;
    Pb__Header header = PB__HEADER__INIT;
    header.engine = host.virtualization = "unknown";
    header.host = &host;
    header.n_metrics = 1;
    header.metrics = &metrics;
    adopt_header(reader, &header);
}

static void add_file(struct stream_reader *reader, const Pb__File *given)
{
    struct map_slot *slot = map_put(&reader->segment.files, given->number);
    if (!slot->pointer) {
        slot->pointer = NEW(struct stream_file);
        tables_spend(reader->tables, LIMIT_RECORDS, 1);
    }
    struct stream_file *file = slot->pointer;
    if (given->sha256.len == DIGEST_SIZE) {
        file->identified = true;
        file->size = given->size;
        file->modified_unix_s = given->modified_unix_s;
        memcpy(file->digest.bytes, given->sha256.data, DIGEST_SIZE);
    }
    if (*given->problem)
        file->problem = tables_string(reader->tables, bytes_of(given->problem));
}

/* A file's identity can come long after the module that it tells apart, so it is read ahead. */
static void survey(struct stream_reader *reader, struct cursor journal)
{
    AUTO(salvage_deinit) struct salvage salvage = {.journal = journal};
    uint64_t samples = reader->tables->used[LIMIT_SAMPLES];
    for (const Pb__Entry *entry; !reader->tables->refusal && (entry = salvage_next(&salvage));) {
        if (entry->kind_case != PB__ENTRY__KIND_BATCH)
            continue;
        tables_allow(reader->tables, LIMIT_SAMPLES,
                     samples += MIN(entry->batch->samples, MAX_COUNTER));
        for (size_t i = 0; i < entry->batch->n_files; i++)
            add_file(reader, entry->batch->files[i]);
    }
    if (!reader->tables->sieve)
        sample_room_reserve(reader->tables->profile, samples, cursor_left(&journal));
}

static void add_cost(struct stream *stream, const Pb__Cost *cost)
{
    if (!cost)
        return;
    stream->agent_cpu_us = MIN(cost->cpu_us, MAX_COUNTER);
    stream->agent_peak_kib = MIN(cost->peak_memory_kib, MAX_COUNTER);
}

static void add_notice(struct stream_reader *reader, const char *text)
{
    __auto_type notices = &reader->stream->notices;
    if (notices->count == MAX_NOTICES)
        return;
    text = tables_string(reader->tables, bytes_of(text));
    VEC_FOREACH(notice, notices) {
        if (*notice == text)
            return;
    }
    VEC_PUSH(notices, text);
}

static void note_damage(struct stream_reader *reader)
{
    if (!reader->damaged)
        reader->damaged_at_us = reader->ledger.previous_batch_us;
    reader->damaged = true;
    reader->resumed_at_us = UINT64_MAX;
}

static void add_batch(struct stream_reader *reader, const Pb__Batch *batch)
{
    struct stream *stream = reader->stream;
    if (batch->after_gap && batch->opens_segment && batch->sequence > reader->next_sequence) {
        gaps_add(&reader->gaps, reader->tables, stream, batch);
        reader->ledger.origin_us = gaps_origin_us(&reader->gaps);
        reader->ledger.previous_batch_us = stream->end_us;
    } else if (reader->started && batch->sequence != reader->next_sequence) {
        note_damage(reader);
        if (batch->sequence < reader->next_sequence)
            return;
        reader->in_step = false;
    }
    reader->started = true;
    reader->next_sequence = batch->sequence + 1;
    uint64_t begin_us = stream->end_us;
    stream->end_us = CLAMP(batch->end_us, begin_us, MAX_TIME_US);
    add_cost(stream, batch->cost);
    if (batch->snapshot && !stream->snapshot)
        stream->snapshot = message_copy(&batch->snapshot->base);
    event_ledger_add_batch(&reader->events, batch);
    steering_log_add_batch(reader->tables, stream, batch);
    for (size_t i = 0; i < batch->n_notices; i++)
        add_notice(reader, batch->notices[i]);
    for (size_t i = 0; i < batch->n_losses && tables_spend(reader->tables, LIMIT_RECORDS, 1); i++) {
        const Pb__Loss *loss = batch->losses[i];
        VEC_PUSH(&stream->losses, {loss->cause, MIN(loss->samples, UINT32_MAX), loss->begin_us,
                                   MAX(loss->begin_us, loss->end_us)});
    }

    const Pb__Columns *columns =
        reader->in_step || batch->opens_segment ? segment_add_batch(&reader->segment, batch) : NULL;
    if (!columns ||
        !steering_log_add_tasks(&reader->steering, &reader->segment, columns->tasks, begin_us))
        note_damage(reader);
    else if (reader->resumed_at_us == UINT64_MAX)
        reader->resumed_at_us = begin_us;
    reader->in_step = columns;
    if (!columns)
        return;
    cpu_ledger_add_batch(&reader->ledger, reader->tables, columns->cpu_times,
                         reader->segment.threads.items, stream->end_us);
    readings_add(reader->tables, columns);
}

static void add_footer(struct stream *stream, const Pb__Footer *footer)
{
    add_cost(stream, footer->cost);
    stream->stream_bytes = MIN(footer->stream_bytes, MAX_COUNTER);
    stream->file_bytes = MIN(footer->file_bytes, MAX_COUNTER);
    stream->interrupted = footer->interrupted;
    stream->finished = !footer->cut_short;
}

static void describe_damage(const struct stream_reader *reader, const char *name)
{
    struct profile *profile = reader->tables->profile;
    AUTO_FREE char *earlier = profile->damage;
    AUTO_FREE char *end = reader->resumed_at_us == UINT64_MAX
                              ? xstrdup("the end")
                              : xasprintf("%.1f s", (double)reader->resumed_at_us / 1e6);
    profile->damage =
        xasprintf("%s/%s is damaged%s: samples from %.1f s to %s are missing; copy the "
                  "result again if there is an original",
                  reader->stream->result->path, name, earlier ? ", like an earlier stream" : "",
                  (double)reader->damaged_at_us / 1e6, end);
}

static struct error *read_stream(struct tables *tables, const struct result *result,
                                 const char *name, struct cursor journal)
{
    uint32_t number = (uint32_t)tables->profile->streams.count;
    VEC_PUSH(&tables->profile->streams, {.result = result,
                                         .first_reading = tables->profile->readings.count,
                                         .stream_bytes = cursor_left(&journal)});
    AUTO(stream_reader_deinit)
    struct stream_reader reader = {.tables = tables,
                                   .stream = &tables->profile->streams.items[number],
                                   .segment = {.tables = tables, .stream = number}};
    cpu_ledger_init(&reader.ledger, tables);
    event_ledger_init(&reader.events, tables->profile);
    steering_log_init(&reader.steering, tables->profile);
    gaps_init(&reader.gaps, tables->profile);
    AUTO(salvage_deinit) struct salvage salvage = {.journal = journal};
    const Pb__Entry *entry = salvage_next(&salvage);
    if (entry && entry->kind_case == PB__ENTRY__KIND_HEADER && header_is_sound(entry->header))
        adopt_header(&reader, entry->header);
    else if (!entry && !salvage.damaged)
        adopt_blank_header(&reader);
    else
        return error_new("its header is damaged; copy the result again, or record another");

    for (size_t i = 0; i < reader.stream->header->n_notices; i++)
        add_notice(&reader, reader.stream->header->notices[i]);
    survey(&reader, salvage.journal);
    while (entry && !tables->refusal && !reader.stream->finished) {
        salvage.damaged = false;
        entry = salvage_next(&salvage);
        if (salvage.damaged)
            note_damage(&reader);
        if (entry && entry->kind_case == PB__ENTRY__KIND_BATCH)
            add_batch(&reader, entry->batch);
        else if (entry && entry->kind_case == PB__ENTRY__KIND_FOOTER)
            add_footer(reader.stream, entry->footer);
    }
    wait_reader_end_segment(&reader.segment.waits, tables->profile);
    reader.stream->reading_count = tables->profile->readings.count - reader.stream->first_reading;
    if (reader.damaged) {
        reader.stream->finished = false;
        describe_damage(&reader, name);
    }
    if (!tables->refusal)
        cpu_ledger_settle(&reader.ledger, tables, reader.stream);
    if (reader.gaps.spans.count && reader.events.latest) /* it counted through them */
        reader.events.latest->inflated = true;
    if (!tables->refusal)
        event_ledger_settle(&reader.events, &reader.segment, reader.stream);
    if (!tables->refusal)
        steering_log_settle(&reader.steering, tables, reader.stream);
    AUTO_FREE char *missing = gaps_settle(&reader.gaps, tables->profile, reader.stream);
    if (missing)
        add_notice(&reader, missing);
    return TAKE(tables->refusal);
}

static struct error *read_result(struct tables *tables, const struct result *result)
{
    g_tree_remove_all(tables->modules);
    failures_read(tables, result);
    for (uint32_t number = 0;; number++) {
        AUTO_FREE char *name = xasprintf("streams/%u", number);
        AUTO_CLOSE int fd = result_open_member(result, name);
        if (fd < 0 && errno == ENOENT && number)
            return NULL;
        if (tables->profile->streams.count == MAX_STREAMS)
            return error_new("%s makes more than %d streams, which is the limit", result->path,
                             MAX_STREAMS);
        g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, false, NULL);
        if (!file)
            return error_advise(error_errno("cannot read %s/%s", result->path, name),
                                "it must be a readable, ordinary file, so copy the result again");
        struct cursor journal =
            cursor_over(g_mapped_file_get_contents(file), g_mapped_file_get_length(file));
        TRY(error_wrap(read_stream(tables, result, name, journal), "cannot read %s/%s",
                       result->path, name));
    }
}

struct error *profile_load_merged(const struct result *const *results, size_t count,
                                  const struct sieve *sieve, struct profile *profile)
{
    AUTO(tables_deinit) struct tables tables;
    tables_init(&tables, profile);
    tables.sieve = sieve;
    profile->condensed = sieve;
    for (size_t i = 0; i < count; i++)
        TRY(read_result(&tables, results[i]));
    return NULL;
}

struct error *profile_load(const struct result *result, struct profile *profile)
{
    return profile_load_merged(&result, 1, NULL, profile);
}

struct error *profile_load_journal(const struct result *result, struct cursor journal,
                                   struct profile *profile)
{
    AUTO(tables_deinit) struct tables tables;
    tables_init(&tables, profile);
    return read_stream(&tables, result, "streams/0", journal);
}

void profile_deinit(struct profile *profile)
{
    VEC_FOREACH(stream, &profile->streams) {
        pb__header__free_unpacked(stream->header, NULL);
        pb__snapshot__free_unpacked(stream->snapshot, NULL);
        VEC_DEINIT(&stream->losses);
        VEC_DEINIT(&stream->marks);
        VEC_DEINIT(&stream->notices);
        VEC_DEINIT(&stream->pauses);
    }
    VEC_FOREACH(module, &profile->modules) {
        VEC_DEINIT(&module->symbols);
        map_deinit(&module->renamings);
        MAP_FOREACH(slot, &module->codes)
            pb__code__free_unpacked(slot->pointer, NULL);
        map_deinit(&module->codes);
    }
    VEC_FOREACH(metric, &profile->metrics)
        VEC_DEINIT(&metric->samples);
    VEC_DEINIT(&profile->streams);
    VEC_DEINIT(&profile->failures);
    VEC_DEINIT(&profile->modules);
    VEC_DEINIT(&profile->locations);
    VEC_DEINIT(&profile->nodes);
    VEC_DEINIT(&profile->threads);
    VEC_DEINIT(&profile->metrics);
    VEC_DEINIT(&profile->waits);
    VEC_DEINIT(&profile->sightings);
    VEC_DEINIT(&profile->causes);
    VEC_DEINIT(&profile->readings);
    VEC_DEINIT(&profile->tasks);
    VEC_DEINIT(&profile->instances);
    VEC_DEINIT(&profile->tallies);
    free(TAKE(profile->damage));
    g_clear_pointer(&profile->strings, g_tree_unref);
}
