/*
 * Follows the processes and threads of a scope through /proc alone, with no help from the kernel's
 * events and without touching them. It queues their births, names and exits.
 */
#pragma once

#include "agentd/engine/engine.h"
#include "agentd/engine/ptrace/proc_maps.h"

/* The sampler's last close look at a thread. */
struct sighting {
    uint64_t round_ns, at_ns;
    struct task_times times;
    uint64_t preemptions, sleeps;
    uint32_t cpu;
    bool displaced; /* that is the sampler's own CPU */
    bool sleeps_often;
};

struct member_thread {
    uint32_t tid;
    struct task_times times; /* at the last look */
    uint64_t base_ns;        /* what it had run before the recording */
    uint64_t active_at;      /* when it was last seen to have run */
    uint64_t gain_ns;        /* and how much, since the look before */
    bool ended;
    char name[TASK_NAME_SIZE];

    /* Kept by the sampler. */
    bool runnable;   /* at the last look */
    uint64_t faults; /* likewise */
    struct sighting sighting;
    uint64_t sampled_ns, forgiven_ns; /* its CPU time that samples stand for, and never will */
    uint64_t rest_until;
    uint32_t repeats;
};

#define PROGRAM_REPLACED 1 /* no program has this mark */

struct member {
    uint32_t pid;
    VEC(struct member_thread) threads;
    struct proc_maps maps;
    uint64_t faults;   /* of the threads that the sampler has looked at */
    uint64_t program;  /* changes at an exec; 0 until it is known */
    bool is_new;       /* born during the recording */
    uint32_t meddler;  /* a child that may be about to trace it */
    clockid_t clock;   /* of its CPU time */
    uint64_t clock_ns; /* how much of that the threads that were looked at account for */
    size_t sweep;      /* its idle threads below this index are due a look */
};

struct census {
    const struct scope *scope;
    struct queue *queue;
    VEC(struct member *) members;
    struct map by_id;   /* each pid and tid, to its process */
    struct map helpers; /* the set of the agent's own processes */
    int loadavg;
    uint32_t newest_id, settled_id;
    uint64_t settle_at, recount_at;
};

void census_init(struct census *census, const struct engine_plan *plan);
void census_deinit(struct census *census);

/* Adds whoever was born since the last call. It is cheap when nobody was. */
void census_find_newborn(struct census *census);

/* It keeps the thread's `runnable` and `ended` up to date. */
typedef void census_fn(void *context, struct member *member, struct member_thread *thread);
/*
 * Brings the census up to date, and calls `each` for the threads that have run
 * or were runnable. Among many threads, one that has long been idle is noticed a little late.
 */
void census_take(struct census *census, census_fn *each, void *context);

/* Queues a record about that thread, as of now. */
void census_tell(struct census *census, const struct member *member, uint32_t tid,
                 struct record record);
/* Queues a change of name or program. */
void census_identify(struct census *census, struct member *member, struct member_thread *thread,
                     const struct task_stat *stat);
/* Queues the process's new mappings, if that thread shows a sign of any. */
void census_refresh_maps(struct census *census, struct member *member, struct member_thread *thread,
                         const struct task_stat *stat);
