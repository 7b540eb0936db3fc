#include "client/store/event_totals.h"

#include <math.h>

#define LEAST_RUNNING 1e-6

void event_ledger_init(struct event_ledger *ledger, const struct profile *profile)
{
    *ledger = (struct event_ledger){0};
    VEC_FOREACH(metric, &profile->metrics)
        VEC_PUSH(&ledger->first_sample, metric->samples.count);
}

void event_ledger_deinit(struct event_ledger *ledger)
{
    VEC_DEINIT(&ledger->first_sample);
    pb__totals__free_unpacked(ledger->latest, NULL);
}

void event_ledger_add_batch(struct event_ledger *ledger, const Pb__Batch *batch)
{
    if (!batch->totals)
        return;
    pb__totals__free_unpacked(ledger->latest, NULL);
    ledger->latest = message_copy(&batch->totals->base);
}

struct event_total event_total_from(const Pb__Total *total)
{
    double running = total->running >= LEAST_RUNNING ? fmin(total->running, 1) : 0;
    double count = total->count > 0 ? fmin(total->count, 0x1p63) : 0;
    return (struct event_total){.count = running > 0 ? fmin(count / running, 0x1p63) : NAN,
                                .running = running,
                                .unit = total->unit,
                                .user_only = total->user_only};
}

static struct event_total find_total(const Pb__Totals *totals, const char *name)
{
    for (size_t i = 0; totals && i < totals->n_events; i++) {
        if (g_str_equal(totals->events[i]->name, name))
            return event_total_from(totals->events[i]);
    }
    return (struct event_total){.count = NAN, .running = 1, .unit = ""};
}

void event_ledger_settle(const struct event_ledger *ledger, const struct segment *segment,
                         const struct stream *stream)
{
    const Pb__Header *header = stream->header;
    AUTO(map_deinit) struct map done = {0};
    for (size_t i = 1; i < segment->metrics.count; i++) {
        uint32_t id = segment->metrics.items[i], whole = header->metrics[i]->part_of;
        if (id == METRIC_SKIPPED || id < METRIC_FIRST_EVENT || map_put(&done, id)->number++)
            continue;
        struct metric *metric = &segment->tables->profile->metrics.items[id];
        metric->is_part = whole && whole < i;
        struct event_total total =
            find_total(ledger->latest, header->metrics[metric->is_part ? whole : i]->name);
        size_t first = id < ledger->first_sample.count ? ledger->first_sample.items[id] : 0;
        for (size_t k = first; total.running > 0 && k < metric->samples.count; k++)
            metric->samples.items[k].weight /= total.running;

        if (metric->is_part || !stream->finished || (ledger->latest && ledger->latest->inflated))
            total.count = NAN;
        total.unit = tables_string(segment->tables, bytes_of(total.unit));
        if (metric->total.unit) {
            total.count += metric->total.count;
            total.running = fmin(total.running, metric->total.running);
        }
        metric->total = total;
    }
}
