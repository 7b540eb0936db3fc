/*
 * Numbers the batches and keeps each, byte for byte, until the client has stored it: in memory,
 * or in the spool. It also gathers what travels beside the columns: losses, file identities and
 * notices.
 */
#pragma once

#include "agentd/spool/spool.h"
#include "common/wire.h"

struct outbox *outbox_create(uint32_t stream, struct evbuffer *link);
void outbox_destroy(struct outbox *outbox);

/* These are copied, and go with the next batch. Losses with one cause are merged. */
void outbox_add_loss(struct outbox *outbox, Pb__LossCause cause, uint64_t samples,
                     uint64_t begin_us, uint64_t end_us);
void outbox_add_file(struct outbox *outbox, const Pb__File *file);
void outbox_add_notice(struct outbox *outbox, const char *notice);
void outbox_set_totals(struct outbox *outbox, const Pb__Totals *totals);

/* Completes the batch and queues it. */
void outbox_send(struct outbox *outbox, const Pb__Batch *batch);
/* Moves batches to the link, a few at a time so that other messages never wait behind many. */
void outbox_pump(struct outbox *outbox);
void outbox_acknowledge(struct outbox *outbox, uint64_t stored);

/* Until it is given NULL, batches move to that spool, as far as it has room. */
void outbox_divert(struct outbox *outbox, struct spool *spool);
/* While it holds, nothing goes to the link. */
void outbox_hold(struct outbox *outbox, bool holding);
/* The link is a new one, and its client has stored this many. */
void outbox_rewind(struct outbox *outbox, uint64_t stored);

/* The sequence number of the next batch. */
uint64_t outbox_next(const struct outbox *outbox);
const Pb__Progress *outbox_progress(const struct outbox *outbox);
/* True when half of its memory is taken. */
bool outbox_is_backed_up(const struct outbox *outbox);
/* True while so much is waiting that nothing more should be encoded. */
bool outbox_is_full(const struct outbox *outbox);
/* True if batches have gone from the spool, so that none can be sent until a segment opens. */
bool outbox_is_stranded(const struct outbox *outbox);
bool outbox_all_sent(const struct outbox *outbox);
bool outbox_all_spooled(const struct outbox *outbox);
