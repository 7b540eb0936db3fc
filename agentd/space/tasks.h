/*
 * The processes and threads being watched, and their address spaces, as of the last record applied.
 * What the records have not told, because it came first or was lost, is read from /proc.
 */
#pragma once

#include "agentd/engine/record.h"
#include "agentd/space/address_space.h"
#include "agentd/space/binaries.h"

struct process {
    struct address_space space;
    char name[TASK_NAME_SIZE];
    uint32_t renames;
    uint32_t threads, living; /* thread objects that point here, and those that have not exited */
    bool stale;               /* its mappings must be read again before they are used */
    bool root;                /* the user named it */
    uint64_t clock_ns;        /* a root's CPU clock, as the ledger last read it */
    struct binary *anonymous;
    struct guests *guests; /* kept by runtime/runtimes.c; NULL for a native program */
};

/* Kept by space/ledger.c. */
struct account {
    bool based; /* `running_ns` and `system_ns` hold the kernel's figures as of the last report */
    bool missing;
    uint64_t running_ns, system_ns;
    uint64_t reported_ns;
    uint64_t sampled_ns; /* since the last report */
    uint64_t ran_ns;     /* from its RECORD_RAN */
    bool interrupted;    /* by a pause, which that time would include */
    bool due;            /* it is to be read at the next settling */
    /* Its time in the run queue and its turns on a CPU, up to the last reading. */
    uint64_t runnable_ns, turns;
    struct task_times last;
    bool unbalanced; /* a pause has left some time out; cleared by waits/waits.c */
};

struct thread {
    struct process *process;
    uint32_t tid, serial, renames;
    char name[TASK_NAME_SIZE]; /* "" until someone asks */
    char *title;               /* a language runtime's name for it, which wins; or NULL */
    uint64_t title_due_ns;
    bool exited;
    bool in_exec;     /* its old program is gone, and it has not been seen in the new one */
    uint32_t samples; /* since its last change of name, which an exec is */
    struct account account;
    struct thread_waits *waits; /* kept by waits/waits.c */
};

/* Follows what each process has mapped. Either all of its functions are set, or none. */
struct tasks_observer {
    /* Each executable mapping, perhaps more than once. */
    void (*mapped)(void *context, struct process *process, uint32_t tid,
                   const struct mapping *mapping, const struct region *region);
    void (*forked)(void *context, struct process *child, const struct process *parent);
    void (*reread)(void *context, struct process *process, uint32_t tid);
    /* Its program is gone, by an exec or an exit. */
    void (*ended)(void *context, struct process *process);
    void *context;
};

struct tasks {
    struct binaries *binaries;
    bool lazy; /* most will never run, so a process's mappings are read only when they are needed */
    struct map processes, threads; /* by pid and tid, to the latest that had it */
    VEC(struct thread *) exited;   /* kept until their time has been reported */
    uint32_t last_serial;
    uint32_t living_roots;
    struct tasks_observer observer;
    /* Sees each executable mapping, perhaps more than once. May be NULL. */
    void (*mapped)(void *context, uint32_t pid, uint32_t tid, const struct region *region);
    void *context;
};

/* Adds a process that the user named. Its mappings are read when its first thread is found. */
void tasks_add_root(struct tasks *tasks, uint32_t pid, bool launched);
/* Shows a root's mappings to the observer before any record has come. They are read again later. */
void tasks_preview_root(struct tasks *tasks, uint32_t pid);
/* Takes any record but a sample. */
void tasks_apply(struct tasks *tasks, const struct record *record);
/* The thread that a sample belongs to, with its mappings and name up to date. */
struct thread *tasks_sampled(struct tasks *tasks, uint32_t pid, uint32_t tid);
void tasks_name(struct thread *thread);
/* For after a time with no records: names are read again now, and mappings before their use. */
void tasks_distrust(struct tasks *tasks);
void tasks_mark_exited(struct tasks *tasks, struct thread *thread);
/* Frees a thread that has been taken off `exited`. */
void tasks_retire(struct tasks *tasks, struct thread *thread);
/* Appends the living processes, and with `ended` those whose time has yet to be reported. */
void tasks_list(const struct tasks *tasks, bool ended, id_list *pids);
/* Of the living processes that the user did not name, the one with the lowest pid; or NULL. */
const struct process *tasks_survivor(const struct tasks *tasks);
void tasks_deinit(struct tasks *tasks);
