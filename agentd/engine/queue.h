/*
 * Records on their way from an engine's thread to the main one, so that nothing slow stands between
 * a ring and its reader. It is bounded: samples give way first, then definitions, and a RECORD_LOSS
 * takes their place. The consumer is woken only when much is waiting or something cannot wait.
 */
#pragma once

#include "agentd/engine/capture.h"
#include "agentd/engine/record.h"
#include "agentd/engine/stack_tops.h"
#include "common/error.h"

struct queue;
typedef void record_fn(void *context, const struct record *record);

MUST_USE struct error *queue_create(struct queue **queue);
void queue_destroy(struct queue *queue);

/* `observer` gets each record before it is added, without its tail, and may add its own. */
void queue_observe(struct queue *queue, record_fn *observer, void *context);

/* A producer adds records between these two. */
void queue_open(struct queue *queue);
void queue_close(struct queue *queue);
/* Copies the record and returns the copy, with `tail_size` bytes to fill; NULL if it was shed. */
struct record *queue_add(struct queue *queue, const struct record *record, size_t tail_size);
/* The consumer fills it in, and the producer forgets what is outdated, both with the queue open. */
struct stack_tops *queue_stack_tops(struct queue *queue);
/* The consumer sets it, and the producers call it. The queue need not be open. */
struct captor *queue_captor(struct queue *queue);
/* Wakes the consumer when the queue is closed. */
void queue_hurry(struct queue *queue);
/* While this is set, the consumer is woken for whatever has waited some 20 ms. It locks. */
void queue_set_prompt(struct queue *queue, bool prompt);
/* True while what can be put off should be, to leave room for samples. */
bool queue_is_crowded(const struct queue *queue);

/* Readable when the consumer should not wait for its next turn. */
int queue_fd(const struct queue *queue);
void queue_consume(struct queue *queue, record_fn *each, void *context);
