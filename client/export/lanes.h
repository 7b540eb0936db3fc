/* A selection in the order of time, thread by thread, for the formats that have a timeline. */
#pragma once

#include "client/export/export.h"

/* A sample, or a piece of a wait. */
struct moment {
    uint64_t time_us;
    uint64_t amount; /* nanoseconds or events; they add up to the selection's total */
    uint32_t node;
    bool waiting;
};

struct lane {
    const struct thread *thread; /* under its last name */
    uint32_t pid, tid;           /* the target's, unless several streams would share them */
    char *process, *name;        /* to show; where the ids are not the target's, these have them */
    VEC(struct moment) moments;
    VEC(const struct task_instance *) tasks;
    VEC(const struct mark *) marks; /* a stream's are in its first lane */
};

struct lanes {
    VEC(struct lane) list; /* those that have anything, by stream, process and thread */
};

/* Call lanes_deinit() even if it fails. */
MUST_USE struct error *lanes_init(struct lanes *lanes, const struct export_job *job);
void lanes_deinit(struct lanes *lanes);
