#include "client/export/extract.h"

#include "client/export/extract_context.h"
#include "client/symbols/subset.h"
#include "common/clock.h"
#include "common/journal.h"

#include <math.h>

struct kept_sample {
    uint32_t metric, index;
    double weight; /* of the part that is in the window */
};

struct share {
    VEC(struct kept_sample) samples; /* by metric */
    struct stream_tasks tasks;
};

struct extraction {
    const struct profile *profile;
    const struct filter *filter;
    struct share *shares; /* by stream */
    uint32_t metric;      /* the one that is being gathered */
    struct map module_order;
    bool with_code;
};

static void extraction_deinit(struct extraction *extraction)
{
    for (size_t i = 0; i < extraction->profile->streams.count; i++) {
        VEC_DEINIT(&extraction->shares[i].samples);
        VEC_DEINIT(&extraction->shares[i].tasks.instances);
        VEC_DEINIT(&extraction->shares[i].tasks.tallies);
    }
    free(extraction->shares);
    map_deinit(&extraction->module_order);
}

static struct share *share_of(const struct extraction *extraction, uint32_t thread)
{
    return &extraction->shares[extraction->profile->threads.items[thread].stream];
}

static void keep_sample(void *context, const struct sample_part *part)
{
    const struct extraction *extraction = context;
    const struct metric *metric = &extraction->profile->metrics.items[extraction->metric];
    struct share *share = share_of(extraction, part->sample->thread);
    VEC_PUSH(&share->samples,
             {extraction->metric, (uint32_t)(part->sample - metric->samples.items), part->weight});
}

static void gather(struct extraction *extraction, const struct query *query)
{
    const struct profile *profile = query->profile;
    for (; extraction->metric < profile->metrics.count; extraction->metric++)
        selection_each(query, extraction->metric, keep_sample, extraction);
    AUTO_FREE struct stream_tasks **tasks = xcalloc(profile->threads.count, sizeof(void *));
    for (uint32_t id = 0; id < profile->threads.count; id++) {
        if (filter_takes_thread(query->filter, &profile->threads.items[id]))
            tasks[id] = &share_of(extraction, id)->tasks;
    }
    VEC_FOREACH(instance, &profile->instances) {
        if (tasks[instance->thread])
            VEC_PUSH(&tasks[instance->thread]->instances, instance);
    }
    VEC_FOREACH(tally, &profile->tallies) {
        if (tasks[tally->thread])
            VEC_PUSH(&tasks[tally->thread]->tallies, tally);
    }
}

static uint32_t cause_for(struct encoder *encoder, const struct filter *filter, uint32_t index)
{
    size_t known = encoder->causes.count, id = map_id(&encoder->causes, index);
    if (id < known)
        return (uint32_t)id;
    const struct cause *from = &encoder->profile->causes.items[index];
    Pb__Cause cause = PB__CAUSE__INIT;
    cause.kind = from->kind;
    cause.call = (char *)from->call;
    /* The object of wait4 and waitid is another process. */
    if (!filter->pids.count || !g_str_has_prefix(from->call, "wait"))
        cause.object = bytes_of(from->object);
    cause.address = from->address;
    cause.holder = from->holder;
    if (from->variable != NO_VARIABLE)
        cause.module =
            encoder_module(encoder, encoder->profile->locations.items[from->variable].module) + 1;
    APPEND(encoder, encoder->columns->waits, causes, encoder_copy(encoder, &cause.base));
    return (uint32_t)id;
}

static void describe_wait(struct encoder *encoder, const struct filter *filter,
                          const struct kept_sample *kept, const struct sample *sample)
{
    const struct wait *wait = &encoder->profile->waits.items[kept->index];
    if (!encoder->columns->waits)
        pb__waits__init(encoder->columns->waits = NEW(Pb__Waits));
    Pb__Waits *waits = encoder->columns->waits;
    uint64_t begin_us = extract_time(filter, sample->time_us);
    for (size_t i = 0; i < wait->sightings; i++) {
        const struct sighting *seen = &encoder->profile->sightings.items[wait->first_sighting + i];
        uint64_t seen_us = extract_time(filter, seen->time_us);
        uint64_t length_us =
            extract_time(filter, seen->time_us + MAX(seen->length_us, 1)) - seen_us;
        if (!length_us)
            continue;
        APPEND(encoder, waits, seen_row, (uint32_t)waits->n_cause);
        APPEND(encoder, waits, seen_us, seen_us - begin_us);
        APPEND(encoder, waits, seen_length_us, length_us);
        APPEND(encoder, waits, seen_weight, (uint64_t)fmin(round(seen->weight), 0x1p63));
    }
    double count = round(wait->count * kept->weight / sample->weight);
    APPEND(encoder, waits, cause, cause_for(encoder, filter, wait->cause));
    APPEND(encoder, waits, count, (uint32_t)MAX(count, MIN(wait->count, 1)));
    APPEND(encoder, waits, span_us,
           extract_time(filter, sample->time_us + wait->span_us) - begin_us);
}

/* Where one of the profile's metrics is among the header's. */
static uint32_t place_in_header(const Pb__Header *header, const struct profile *profile,
                                uint32_t id)
{
    for (uint32_t i = 1; id != METRIC_CPU && i < header->n_metrics; i++) {
        Pb__MetricKind kind = header->metrics[i]->kind;
        if (id == METRIC_WAIT
                ? kind == PB__METRIC_KIND__METRIC_KIND_WAIT
                : kind < PB__METRIC_KIND__METRIC_KIND_WAIT &&
                      g_str_equal(header->metrics[i]->name, profile->metrics.items[id].name))
            return i;
    }
    return 0;
}

static void add_samples(struct encoder *encoder, const struct filter *filter,
                        const Pb__Header *header, const struct share *share)
{
    uint32_t place = 0;
    double owed = 0; /* what rounding takes from one row it gives to the next */
    VEC_FOREACH(kept, &share->samples) {
        const struct metric *metric = &encoder->profile->metrics.items[kept->metric];
        if (kept == share->samples.items || kept->metric != kept[-1].metric) {
            place = place_in_header(header, encoder->profile, kept->metric);
            owed = 0;
        }
        /* A reader divides an event's weights by the share of the time that it had a counter. */
        owed += kept->weight * (kept->metric < METRIC_FIRST_EVENT ? 1e9 : metric->total.running ?: 1);
        /* A wait with no weight would be an open one. */
        double weight = CLAMP(round(owed), kept->metric == METRIC_WAIT, 0x1p63);
        owed = fmin(owed - weight, 1);
        struct sample sample = metric->samples.items[kept->index];
        sample.time_us = extract_time(filter, sample.time_us) & MAX_TIME_US;
        encoder_add_row(encoder, place, sample, (uint64_t)weight);
        if (kept->metric == METRIC_WAIT)
            describe_wait(encoder, filter, kept, &metric->samples.items[kept->index]);
        encoder_flush_if_full(encoder);
    }
}

/* The kernel's counts hold only for the whole. The profile has their sums, which go to stream 0. */
static void add_totals(struct encoder *encoder, const struct filter *filter,
                       const struct stream *stream)
{
    Pb__Totals *totals = encoder->batch->totals = NEW(Pb__Totals);
    pb__totals__init(totals);
    totals->inflated = extract_is_filtered(filter);
    for (size_t id = METRIC_FIRST_EVENT; id < encoder->profile->metrics.count; id++) {
        const struct metric *metric = &encoder->profile->metrics.items[id];
        Pb__Total total = PB__TOTAL__INIT;
        total.name = (char *)metric->name;
        totals->inflated |= isnan(metric->total.count) && !metric->is_part;
        if (!totals->inflated && stream == encoder->profile->streams.items)
            total.count = metric->total.count * metric->total.running;
        total.running = metric->total.running;
        total.unit = (char *)(metric->total.unit ?: "");
        total.user_only = metric->total.user_only;
        APPEND(encoder, totals, events, encoder_copy(encoder, &total.base));
    }
    pb__cost__init(encoder->batch->cost = NEW(Pb__Cost));
    encoder->batch->cost->cpu_us = stream->agent_cpu_us;
    encoder->batch->cost->peak_memory_kib = stream->agent_peak_kib;
}

/* The agent's notices can name any process. */
static void add_notices(struct encoder *encoder, const struct filter *filter,
                        const struct stream *stream)
{
    if (!extract_is_filtered(filter)) {
        VEC_FOREACH(notice, &stream->notices)
            APPEND(encoder, encoder->batch, notices, xstrdup(*notice));
        return;
    }
    APPEND(encoder, encoder->batch, notices,
           xasprintf("this is an extract, which starts %g s into its recording%s%s",
                     (double)filter->begin_us / 1e6,
                     filter->pids.count ? " and has only some of its processes" : "",
                     stream->notices.count ? "; the recording's notices are left out" : ""));
}

/* Field by field, so that one that is added to the format is left out until it is added here. */
static struct error *write_header(int fd, const struct filter *filter, const struct stream *stream)
{
    const Pb__Header *from = stream->header;
    Pb__Metric cpu = *from->metrics[0];
    cpu.kind = PB__METRIC_KIND__METRIC_KIND_CPU_TIME;
    g_autofree Pb__Metric **metrics = g_memdup2(from->metrics, from->n_metrics * sizeof(void *));
    metrics[0] = &cpu;
    Pb__Header header = PB__HEADER__INIT;
    header.extract = true;
    header.host = from->host;
    header.label = from->label;
    header.agent_version = from->agent_version;
    header.engine = from->engine;
    header.engine_reason = from->engine_reason;
    header.start_unix_ns = from->start_unix_ns + filter->begin_us * NS_PER_US;
    header.n_metrics = from->n_metrics;
    header.metrics = metrics;
    header.frequency = from->frequency;
    header.kernel_sampled = from->kernel_sampled;
    header.launched = from->launched || from->n_command;
    header.duration_us = filter->begin_us || filter->end_us ? extract_time(filter, stream->end_us)
                                                            : from->duration_us;
    header.analysis = from->analysis;
    header.n_notices = from->n_notices;
    header.notices = from->notices;

    AUTO_FREE uint32_t *pids = header.pids = xcalloc(filter->pids.count, sizeof(*pids));
    MAP_FOREACH(slot, &filter->pids)
        pids[header.n_pids++] = (uint32_t)map_key(slot);
    if (!header.n_pids) {
        header.n_pids = from->n_pids;
        header.pids = from->pids;
        header.n_command = from->n_command;
        header.command = from->command;
    }
    Pb__Entry entry = PB__ENTRY__INIT;
    entry.kind_case = PB__ENTRY__KIND_HEADER;
    entry.header = &header;
    return journal_append(fd, &entry);
}

static struct error *write_stream(struct extraction *extraction, size_t index, int fd)
{
    const struct filter *filter = extraction->filter;
    const struct stream *stream = &extraction->profile->streams.items[index];
    TRY(write_header(fd, filter, stream));
    struct encoder encoder;
    encoder_init(&encoder, extraction->profile, &extraction->module_order, fd);
    encoder.with_code = extraction->with_code;
    extract_tasks(&encoder, filter, stream, &extraction->shares[index].tasks);
    extract_context(&encoder, filter, stream);
    add_samples(&encoder, filter, stream->header, &extraction->shares[index]);
    encoder_flush(&encoder);
    add_totals(&encoder, filter, stream);
    add_notices(&encoder, filter, stream);
    TRY(encoder_finish(&encoder));

    Pb__Footer footer = PB__FOOTER__INIT;
    footer.stream_bytes = stream->stream_bytes;
    footer.file_bytes = stream->file_bytes;
    footer.interrupted = stream->interrupted;
    Pb__Entry entry = PB__ENTRY__INIT;
    entry.kind_case = PB__ENTRY__KIND_FOOTER;
    entry.footer = &footer;
    return stream->finished ? journal_append(fd, &entry) : NULL;
}

struct error *extract_write(const struct query *query, bool with_code, struct result *result,
                            struct profile *part)
{
    const struct profile *profile = query->profile;
    *part = (struct profile){0};
    AUTO(extraction_deinit)
    struct extraction extraction = {.profile = profile,
                                    .filter = query->filter,
                                    .with_code = with_code,
                                    .shares =
                                        xcalloc(profile->streams.count, sizeof(struct share))};
    gather(&extraction, query);
    uint32_t written = 0;
    for (size_t i = 0; i < profile->streams.count; i++) {
        if (!extraction.shares[i].samples.count && extract_is_filtered(query->filter))
            continue;
        AUTO_CLOSE int fd = -1;
        TRY(result_add_stream(result, written++, &fd));
        TRY(write_stream(&extraction, i, fd));
    }
    if (!written)
        return error_new("the filters leave no samples to pack; `sonde report --group-by process` "
                         "shows the processes, and the summary the duration");

    TRY(profile_load(result, part));
    if (part->damage || part->modules.count != extraction.module_order.count)
        return error_new("the extract does not read back; pack the whole result instead");
    AUTO_FREE uint32_t *origins = xcalloc(part->modules.count, sizeof(*origins));
    MAP_FOREACH(slot, &extraction.module_order)
        origins[slot->number - 1] = (uint32_t)map_key(slot);
    return names_write_subset(result, part, origins, profile, query->names);
}
