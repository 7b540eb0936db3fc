/*
 * Turns what the watch has queued into rows. A thread gets a row a batch for each place where it
 * waited, however often it did, and one for its time in the run queue. A wait that outlasts a batch
 * is sent as an open row, and costs nothing more until it ends or a new segment starts.
 */
#pragma once

#include "agentd/batch/encoder.h"
#include "agentd/engine/engine.h"
#include "agentd/space/ledger.h"
#include "agentd/waits/site.h"

/* The caller sets all down to `make_room`, and the rest starts as zeroes. */
struct waits {
    const struct engine_plan *plan;
    const struct ledger *ledger;
    struct encoder *encoder;
    struct site_finder finder;
    uint32_t metric;
    uint64_t start_ns;
    bool polls; /* the engine gives no exact switches */
    /* Called with the plan's context after each row. It may seal the batch. */
    void (*make_room)(void *context);

    bool explained;
    bool sights; /* the caller sets it once it matters just when each wait was */
};

/* Takes RECORD_LOOK, RECORD_WOKE and RECORD_TIMES. */
void waits_apply(struct waits *waits, const struct record *record);
/* Sends the living threads' waits. Call it after a harvest up to `until_ns`, and the ledger. */
void waits_settle(struct waits *waits, uint64_t until_ns, bool last);
/* Sends that time at that site as a row, and empties it. */
void waits_send(struct waits *waits, struct thread *thread, const struct wait_site *site,
                struct stretch *time);
/* Sends what a thread has waited at its sites so far, before it takes another name. */
void waits_flush(struct waits *waits, uint32_t tid);
/* Forgets a thread whose account has been closed, and sends the rest of its waits if told to. */
void waits_retire(struct waits *waits, struct thread *thread, bool send_rest);
