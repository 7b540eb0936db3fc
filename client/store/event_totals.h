/* Applies what the kernel counted in one stream to that stream's samples of events. */
#pragma once

#include "client/store/segment.h"

/* All zeroes is an empty one. */
struct event_ledger {
    VEC(size_t) first_sample; /* by metric: how many there were before this stream */
    Pb__Totals *latest;
};

void event_ledger_init(struct event_ledger *ledger, const struct profile *profile);
void event_ledger_deinit(struct event_ledger *ledger);
void event_ledger_add_batch(struct event_ledger *ledger, const Pb__Batch *batch);
/* Scales the samples of events that were multiplexed, and adds to each metric's `total`. */
void event_ledger_settle(const struct event_ledger *ledger, const struct segment *segment,
                         const struct stream *stream);

/* The total as it may be believed, with its count scaled to the whole time. It borrows the text. */
struct event_total event_total_from(const Pb__Total *total);
