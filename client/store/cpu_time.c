#include "client/store/cpu_time.h"

#include "client/store/condenser.h"

#include <math.h>

/* A remainder is spread over its interval in slices, so that --time can take a part of it. */
#define SLICE_US 20000.0
#define MIN_SLICE_S 0.001
#define MAX_SLICES 100

struct cpu_account {
    double total_s, system_s;
    double untimed_threads;  /* others, whose ends are in its time */
    double covered, pending; /* raw weight before the thread's last row, and since */
    size_t covered_until;    /* where `pending` starts among the samples, or in `log` */
    struct sample_log log;   /* takes its samples from a condensed profile */
    uint64_t last_row_us;
    double scale;               /* seconds for a raw weight of 1 */
    double remainder_s[2];      /* for NODE_KERNEL and NODE_UNSAMPLED */
    double remainder_shares[2]; /* the sums of row_share() */
};

struct cpu_row {
    uint32_t thread;
    uint64_t begin_us, end_us;
    double total_s, system_s, sampled;
};

void cpu_ledger_init(struct cpu_ledger *ledger, const struct tables *tables)
{
    size_t samples = tables->profile->metrics.items[METRIC_CPU].samples.count;
    *ledger = (struct cpu_ledger){
        .first_sample = samples, .tallied = samples, .first_life = (uint32_t)tables->lives.count};
}

void cpu_ledger_deinit(struct cpu_ledger *ledger)
{
    VEC_FOREACH(account, &ledger->accounts)
        VEC_DEINIT(&account->log.words);
    VEC_DEINIT(&ledger->accounts);
    VEC_DEINIT(&ledger->rows);
}

static struct cpu_account *account_of(const struct cpu_ledger *ledger,
                                      const struct profile *profile, uint32_t thread)
{
    return &ledger->accounts.items[profile->threads.items[thread].life - ledger->first_life];
}

void cpu_ledger_add_batch(struct cpu_ledger *ledger, const struct tables *tables,
                          const Pb__CpuTimes *times, const uint32_t *threads, uint64_t end_us)
{
    const struct profile *profile = tables->profile;
    while (ledger->first_life + ledger->accounts.count < tables->lives.count)
        VEC_PUSH(&ledger->accounts, {0});
    __auto_type samples = &profile->metrics.items[METRIC_CPU].samples;
    const struct sieve *sieve = tables->sieve;
    for (size_t i = ledger->tallied; i < samples->count; i++) {
        const struct sample *sample = &samples->items[i];
        struct cpu_account *account = account_of(ledger, profile, sample->thread);
        account->pending += sample->weight;
        uint64_t time_us = sample->time_us - MIN((uint64_t)sample->time_us, ledger->origin_us);
        if (sieve && time_us >= sieve->begin_us && time_us < sieve->end_us)
            sample_log_add(&account->log, sample);
    }
    ledger->count += samples->count - ledger->tallied;
    ledger->tallied = samples->count = sieve ? ledger->first_sample : samples->count;

    for (size_t i = 0; times && i < times->n_thread; i++) {
        uint32_t thread = threads[times->thread[i]];
        struct cpu_account *account = account_of(ledger, profile, thread);
        uint64_t total_us = times->total_us[i];
        uint64_t system_us = times->n_system_us ? MIN(times->system_us[i], total_us) : 0;
        /* An idle thread has no rows, so take the shortest interval that could hold this time. */
        uint64_t begin_us = MIN(ledger->previous_batch_us, end_us - MIN(total_us, end_us));
        struct cpu_row row = {.thread = thread,
                              .begin_us = MAX(begin_us, account->last_row_us),
                              .end_us = end_us,
                              .total_s = (double)total_us / 1e6,
                              .system_s = (double)system_us / 1e6,
                              .sampled = account->pending};
        VEC_PUSH(&ledger->rows, row);
        account->untimed_threads += i + 1 == times->n_thread ? times->untimed_threads : 0;
        account->total_s += row.total_s;
        account->system_s += row.system_s;
        account->covered += account->pending;
        account->pending = 0;
        account->covered_until = sieve ? account->log.words.count : samples->count;
        account->last_row_us = end_us;
    }
    ledger->previous_batch_us = end_us;
}

enum {
    KERNEL,
    UNSAMPLED
};

static bool counts_cycles(const Pb__Header *header)
{
    return header->metrics[0]->kind == PB__METRIC_KIND__METRIC_KIND_CPU_CYCLES;
}

static void balance(struct cpu_account *account, const struct stream *stream)
{
    double sampled = account->covered;
    if (stream->finished) {
        sampled += account->pending;
        account->covered_until = SIZE_MAX;
    }
    if (account->total_s == 0) {
        account->covered_until = 0;
    } else if (counts_cycles(stream->header)) {
        account->remainder_s[KERNEL] = stream->header->kernel_sampled ? 0 : account->system_s;
        double rest_s = fmax(0, account->total_s - account->remainder_s[KERNEL]);
        account->scale = sampled > 0 ? rest_s / sampled : 0;
        account->remainder_s[UNSAMPLED] = sampled > 0 ? 0 : rest_s;
    } else {
        account->scale = sampled / 1e9 > account->total_s ? account->total_s / sampled : 1e-9;
        account->remainder_s[UNSAMPLED] = fmax(0, account->total_s - sampled / 1e9);
    }
}

/* Ticks in the kernel gave no sample, so what chance and losses do not explain was spent there. */
static void blame_kernel(struct cpu_ledger *ledger, const struct stream *stream)
{
    double sampled = 0, remainder_s = 0, lost = 0;
    VEC_FOREACH(account, &ledger->accounts) {
        sampled += account->covered + account->pending;
        remainder_s += account->remainder_s[UNSAMPLED];
    }
    VEC_FOREACH(loss, &stream->losses)
        lost += (double)loss->samples;
    size_t count = ledger->count;
    /* With no rate nothing was sampled at all, and that is no sign of time in the kernel. */
    if (remainder_s == 0 || (!count && !stream->header->frequency))
        return;
    double period_s = count ? sampled / 1e9 / (double)count : 1.0 / stream->header->frequency;
    VEC_FOREACH(account, &ledger->accounts) {
        double own_s = account->remainder_s[UNSAMPLED];
        double periods = 1 + account->untimed_threads + lost * own_s / remainder_s;
        account->remainder_s[UNSAMPLED] = fmin(own_s, period_s * periods);
        account->remainder_s[KERNEL] = own_s - account->remainder_s[UNSAMPLED];
    }
}

/* For a sample that no accounting covers. */
static double nominal_seconds(const Pb__Header *header, double weight)
{
    if (!counts_cycles(header))
        return weight / 1e9;
    uint64_t per_second = header->metrics[0]->per_second;
    return per_second ? weight / (double)per_second : 1.0 / MAX(header->frequency, 1);
}

struct weighing {
    const struct cpu_account *account;
    const Pb__Header *header;
};

static double seconds_of(const void *context, size_t place, double raw)
{
    const struct weighing *of = context;
    return place < of->account->covered_until ? raw * of->account->scale
                                              : nominal_seconds(of->header, raw);
}

static void condense(struct cpu_ledger *ledger, struct tables *tables, const Pb__Header *header)
{
    struct condenser condenser;
    condenser_init(&condenser, tables->profile, tables->sieve);
    VEC_FOREACH(account, &ledger->accounts)
        condenser_add(&condenser, &account->log, account->covered_until, seconds_of,
                      &(struct weighing){account, header});
    condenser_finish(&condenser, ledger->origin_us + tables->sieve->begin_us);
}

/* In proportion to how much of its thread's remainder a row should get. */
static double row_share(const struct cpu_row *row, const Pb__Header *header, int part)
{
    if (!counts_cycles(header))
        return fmax(0, row->total_s - row->sampled / 1e9);
    return part == KERNEL ? row->system_s : row->total_s;
}

static void spread(struct tables *tables, const struct cpu_row *row, uint32_t node, double seconds)
{
    uint64_t span_us = row->end_us - row->begin_us;
    uint64_t slices =
        (uint64_t)CLAMP(fmin((double)span_us / SLICE_US, seconds / MIN_SLICE_S), 1, MAX_SLICES);
    if (!tables_spend(tables, LIMIT_SAMPLES, slices))
        return;
    for (uint64_t i = 0; i < slices; i++)
        VEC_PUSH(&tables->profile->metrics.items[METRIC_CPU].samples,
                 {.time_us = (row->begin_us + span_us * (2 * i + 1) / (2 * slices)) & MAX_TIME_US,
                  .cpu = CPU_UNKNOWN,
                  .thread = row->thread,
                  .node = node,
                  .weight = seconds / (double)slices});
}

static void place_remainders(struct cpu_ledger *ledger, struct tables *tables,
                             const Pb__Header *header, int part)
{
    VEC_FOREACH(row, &ledger->rows)
        account_of(ledger, tables->profile, row->thread)->remainder_shares[part] +=
            row_share(row, header, part);
    VEC_FOREACH(row, &ledger->rows) {
        const struct cpu_account *account = account_of(ledger, tables->profile, row->thread);
        double share = row_share(row, header, part);
        /* Less than a nanosecond is rounding. */
        if (share > 0 && account->remainder_s[part] > 1e-9)
            spread(tables, row, part == KERNEL ? NODE_KERNEL : NODE_UNSAMPLED,
                   account->remainder_s[part] * share / account->remainder_shares[part]);
    }
}

void cpu_ledger_settle(struct cpu_ledger *ledger, struct tables *tables,
                       const struct stream *stream)
{
    const Pb__Header *header = stream->header;
    VEC_FOREACH(account, &ledger->accounts)
        balance(account, stream);
    if (!counts_cycles(header) && !header->kernel_sampled)
        blame_kernel(ledger, stream);

    struct sample *samples = tables->profile->metrics.items[METRIC_CPU].samples.items;
    for (size_t i = ledger->first_sample; i < ledger->tallied; i++) {
        struct weighing of = {account_of(ledger, tables->profile, samples[i].thread), header};
        samples[i].weight = seconds_of(&of, i, samples[i].weight);
    }
    if (tables->sieve)
        condense(ledger, tables, header);
    place_remainders(ledger, tables, header, KERNEL);
    place_remainders(ledger, tables, header, UNSAMPLED);
}
