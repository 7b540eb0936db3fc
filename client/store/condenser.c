#include "client/store/condenser.h"

#include <string.h>

struct condensed {
    double weight;
    uint32_t count, thread;
};

void condenser_init(struct condenser *condenser, struct profile *profile, const struct sieve *sieve)
{
    *condenser = (struct condenser){
        profile, sieve, .sums = xcalloc(profile->nodes.count, sizeof(struct condensed))};
}

void condenser_add(struct condenser *condenser, struct sample_log *log, size_t turn,
                   weigh_fn *weigh, const void *context)
{
    const struct sieve *sieve = condenser->sieve;
    const uint32_t *words = log->words.items;
    float raw = 0;
    double seconds = 0;
    uint32_t thread = 0;
    bool is_taken = false;
    for (size_t at = 0; at < log->words.count; at++) {
        uint32_t word = words[at];
        if (at + SAMPLES_AHEAD < log->words.count && words[at + SAMPLES_AHEAD] < LOG_THREAD)
            __builtin_prefetch(&condenser->sums[words[at + SAMPLES_AHEAD]]);
        if (word & LOG_WEIGHT)
            memcpy(&raw, &(uint32_t){word - LOG_WEIGHT}, sizeof(raw));
        if (word & LOG_WEIGHT || at == turn)
            seconds = weigh(context, at, raw);
        if (word < LOG_THREAD && is_taken) {
            struct condensed *sum = &condenser->sums[word];
            if (!sum->count++)
                VEC_PUSH(&condenser->nodes, word);
            sum->weight += seconds;
            sum->thread = thread;
        } else if (word >= LOG_THREAD && word < LOG_WEIGHT) {
            thread = word - LOG_THREAD;
            is_taken = sieve->takes(sieve->context, &condenser->profile->threads.items[thread]);
        }
    }
    VEC_DEINIT(&log->words);
}

void condenser_finish(struct condenser *condenser, uint64_t time_us)
{
    VEC_FOREACH(node, &condenser->nodes) {
        const struct condensed *sum = &condenser->sums[*node];
        for (uint32_t left = sum->count, part; left; left -= part) {
            part = MIN(left, UINT16_MAX);
            VEC_PUSH(&condenser->profile->metrics.items[METRIC_CPU].samples,
                     {.time_us = time_us & MAX_TIME_US,
                      .cpu = (uint16_t)part,
                      .thread = sum->thread,
                      .node = *node,
                      .weight = sum->weight * part / sum->count});
        }
    }
    free(condenser->sums);
    VEC_DEINIT(&condenser->nodes);
}
