/* Watches a flight recording for the events that `--trigger` names. It makes no system calls. */
#pragma once

#include "agentd/batch/task_rows.h"
#include "proto/wire.pb-c.h"

/* All zeroes is none. */
struct triggers {
    char *fired; /* what happened first, or NULL */

    VEC(struct armed_trigger) armed;
    uint64_t seen_ns, cpu_ns;
    size_t roots;
};

/* They last as long as the process. */
void triggers_arm(struct triggers *triggers, const Pb__Start *start);
/* `cpu_ns` is all the program's CPU time so far, and `roots` the named processes that are alive. */
void triggers_see_program(struct triggers *triggers, uint64_t now, uint64_t cpu_ns, size_t roots);
void triggers_see_exit(struct triggers *triggers);
void triggers_see_tasks(struct triggers *triggers, const struct task_rows *rows);
