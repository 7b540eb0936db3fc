/*
 * Pauses, marks and tasks, whether the user or the program asks for them. A pause takes effect at
 * its exact time, since samples are judged by theirs. The engine rests only for one that lasts,
 * so a program can pause and resume thousands of times a second.
 */
#pragma once

#include "agentd/batch/encoder.h"
#include "agentd/engine/engine.h"
#include "agentd/space/ledger.h"

struct steering;

struct steering_setup {
    struct engine *engine;
    const struct engine_plan *plan;
    struct ledger *ledger;
    struct encoder *encoder;
    int area;    /* a launched command's, or -1 */
    bool paused; /* from the start */
    /* Takes all the records so far. */
    void (*take_records)(void *context);
    /* Sends a batch, if the link has room. */
    void (*seal)(void *context);
    void *context;
};

MUST_USE struct error *steering_create(const struct steering_setup *setup,
                                       struct steering **steering);
/* Readable when a program wants steering_attend(). */
int steering_fd(const struct steering *steering);
void steering_attend(struct steering *steering);

/* False for a sample that falls in a pause. */
bool steering_admits(struct steering *steering, uint32_t tid, uint64_t time_ns);
/* Takes the records and the tasks so far. */
void steering_take(struct steering *steering);
/* As ledger_settle(), but that it leaves the pauses out. */
void steering_settle(struct steering *steering, bool everyone);
/* Takes the tasks that are still open too, and closes. Call it before the engine stops.
 */
void steering_finish(struct steering *steering);
/* Lets go of the programs. */
void steering_close(struct steering *steering);

/* Lets the engine rest at once, if it is paused. A launched command must be past its exec. */
void steering_rest(struct steering *steering);
void steering_pause(struct steering *steering, bool paused);
void steering_mark(struct steering *steering, const char *text);
bool steering_is_paused(const struct steering *steering);
bool steering_has_paused(const struct steering *steering);
/* True once some program has begun a task or given an order. */
bool steering_has_programs(const struct steering *steering);

/* The tasks that the next batch will have. */
const struct task_rows *steering_tasks(const struct steering *steering);
/* Seals the encoder into the batch, with the tasks, marks and pauses up to its `end_us`. */
void steering_seal(struct steering *steering, Pb__Batch *batch);
