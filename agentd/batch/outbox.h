/*
 * Numbers the batches and keeps each, byte for byte, until the client has stored it. It also
 * gathers what travels beside the columns: losses, file identities and notices.
 */
#pragma once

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

/* True while so much is waiting that nothing more should be encoded. */
bool outbox_is_full(const struct outbox *outbox);
bool outbox_all_sent(const struct outbox *outbox);
