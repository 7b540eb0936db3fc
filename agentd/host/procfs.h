/* Reading /proc and /sys. A process can vanish at any moment, so failure is never an error here. */
#pragma once

#include "common/vec.h"

#define TASK_NAME_SIZE 16
#define STATUS_SIZE 16384 /* for /proc/PID/status, with a long list of groups */

typedef VEC(uint32_t) id_list;

/* A small file as a string, less its last newline. "" and false if it cannot be read. */
bool procfs_read(char *text, size_t size, const char *path_format, ...) PRINTF_LIKE(3);
long procfs_number(const char *path, long fallback);
/* What follows `key` at the start of a line, less leading blanks and colons; NULL if no line has
 * it. */
const char *procfs_field(const char *text, const char *key);
/* The same as a number; 0 if no line has it. */
uint64_t procfs_field_number(const char *text, const char *key);

/* Appends the numbers among a directory's entries: processes, or a process's threads. */
void procfs_list(id_list *ids, const char *path_format, ...) PRINTF_LIKE(2);
typedef void grouped_name_fn(void *context, const char *group, const char *name);
/* Gives each entry of BASE/GROUP/FOLDER. With `group` NULL, it does so for every group. */
void procfs_each_name(const char *base, const char *group, const char *folder,
                      grouped_name_fn *each, void *context);
/* Appends a list such as "0-3,8". */
void procfs_parse_cpus(const char *text, id_list *cpus);
bool id_list_has(const id_list *ids, uint32_t id);

struct task_stat {
    char name[TASK_NAME_SIZE];
    char state;
    uint32_t parent;
    uint32_t threads;
    uint64_t user_ns, system_ns; /* in steps of a clock tick */
    uint64_t start_ticks;
    uint64_t stack_top;     /* the main thread's first stack pointer; 0 if it is hidden */
    uint64_t stack_pointer; /* 0 on all but old kernels */
    uint64_t faults;
    uint64_t program; /* a mark that an exec changes; 0 if it is hidden */
    uint32_t cpu;     /* where it last ran */
    int exit_signal;
    bool kernel_thread, exiting;
    bool forked; /* it has not called exec since it was created */
};

bool procfs_task_stat(uint32_t pid, uint32_t tid, struct task_stat *stat);
/* The id that the thread has in its own PID namespace; `tid` if that is not known. */
uint32_t procfs_own_id(uint32_t pid, uint32_t tid);

struct task_times {
    uint64_t running_ns, runnable_ns, turns;
};

/* From the text of a schedstat file. */
void procfs_parse_times(const char *text, struct task_times *times);
bool procfs_task_times(uint32_t pid, uint32_t tid, struct task_times *times);
/* Its CPU clock, or 0. Anyone can read that, for a tenth of the cost of its `stat` file. */
uint64_t procfs_process_cpu_ns(uint32_t pid);

/* Appends every living descendant of the processes in the list, but for the agent's own. */
void procfs_add_descendants(id_list *pids);

/* A line of /proc/PID/maps, or the kernel's report of a new mapping. */
struct region {
    uint64_t start, end, offset;
    uint64_t device, inode;
    bool executable, writable;
    const char *path;
};

typedef void region_fn(void *context, const struct region *region);
/* False if there were none. Any thread's id will do, and works when the leader has exited. */
bool procfs_each_region(uint32_t tid, region_fn *each, void *context);
