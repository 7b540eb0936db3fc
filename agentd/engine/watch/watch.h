/*
 * Follows each thread on and off the CPU, and looks at those that are blocked.
 *
 * It sees every record on its way into the queue, and adds switches up there, so that none is ever
 * queued. What it queues is a RECORD_LOOK for each look, a RECORD_WOKE when a wait that was seen
 * ends, and when asked a RECORD_TIMES for each thread that has changed. A wait gets one look,
 * however long it lasts. Those that are too short to be seen are only added up; each short one that
 * is seen casts a vote on where they were.
 */
#pragma once

#include "agentd/engine/queue.h"
#include "agentd/host/scope.h"

#define WATCH_NO_HURRY UINT64_MAX

struct watch *watch_create(struct queue *queue, const struct scope *scope);
/* From the start: it takes a few looks a second, and leaves more of the waits unseen. */
void watch_be_frugal(struct watch *watch);
void watch_destroy(struct watch *watch);

/* For an engine that gives no more switches: the watch then asks each thread whether it has run. */
void watch_poll(struct watch *watch);
bool watch_polls(const struct watch *watch);

/*
 * For the engine's thread, whenever it is awake and has just queued all that it knows. It takes a
 * few milliseconds at most, and returns when it would like its next turn, if that is soon.
 * Accepts NULL.
 */
uint64_t watch_turn(struct watch *watch);
/* While the engine rests, no time counts and nobody is looked at. Accepts NULL. */
void watch_rest(struct watch *watch, bool resting);
/* Queues every change up to the time that it returns. After the `last`, it queues nothing more. */
uint64_t watch_harvest(struct watch *watch, bool last);
