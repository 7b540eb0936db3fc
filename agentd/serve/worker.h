/* A thread for slow work on files. Jobs run one at a time, and finish in order. */
#pragma once

#include "common/error.h"

#include <event2/event.h>

/* The first member of the caller's own structure. */
struct job {
    void (*run)(struct job *job);    /* on the worker's thread */
    void (*finish)(struct job *job); /* then on the event loop's; it frees the job */
    struct job *next;
};

struct worker;

/* It lasts as long as the process: a job that is stuck on a dead file server cannot be stopped. */
MUST_USE struct error *worker_start(struct event_base *base, struct worker **worker);
void worker_submit(struct worker *worker, struct job *job);
