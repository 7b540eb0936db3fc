/*
 * Makes one stream's CPU samples add up to the kernel's own accounting, thread by thread. Samples
 * say where the time went and the accounting says how much there was; docs/result-format.md has
 * the rules.
 */
#pragma once

#include "client/store/tables.h"

struct cpu_ledger {
    size_t first_sample, tallied; /* indexes into METRIC_CPU's samples */
    size_t count;                 /* of the samples that it has seen */
    uint32_t first_life;
    uint64_t previous_batch_us;
    uint64_t origin_us; /* what will be taken off its times, which a sieve has to allow for */
    VEC(struct cpu_account) accounts; /* by life, from first_life */
    VEC(struct cpu_row) rows;
};

/* Call it before the stream adds threads or samples. */
void cpu_ledger_init(struct cpu_ledger *ledger, const struct tables *tables);
void cpu_ledger_deinit(struct cpu_ledger *ledger);

/*
 * Call it after each batch's samples, whose weights are still raw. `times` has been checked and
 * may be NULL; `threads` turns its ids into the profile's.
 */
void cpu_ledger_add_batch(struct cpu_ledger *ledger, const struct tables *tables,
                          const Pb__CpuTimes *times, const uint32_t *threads, uint64_t end_us);
/* Turns the weights into seconds, and adds pseudo-samples for the time that is left. */
void cpu_ledger_settle(struct cpu_ledger *ledger, struct tables *tables,
                       const struct stream *stream);
