/*
 * Keeps descriptors open, however many. An attach needs one for each thread on each CPU, which can
 * pass the limit for a process, so the surplus is left with child processes that do nothing else
 * and end when the keeper or the agent does. All zeroes is an empty one.
 */
#pragma once

#include "common/error.h"
#include "common/vec.h"

#include <sys/types.h>

struct keeper_child {
    pid_t pid;
    int lifeline;
};

struct kept {
    int fd;
    uint32_t slot; /* plus 1; 0 if it is never read */
    bool optional;
};

/* How a perf event's descriptor begins when it is read. */
struct reading {
    uint64_t count, running_ns;
};

struct keeper {
    VEC(struct kept) held;
    VEC(struct keeper_child) children;
    size_t limit;         /* how many this process holds itself; 0 for a share of RLIMIT_NOFILE */
    size_t slot_count;    /* set it before adding a counter */
    bool silent;          /* a child did not answer, and could add to the sums at any moment */
    struct reading *sums; /* shared with the children */
};

/* Takes the descriptor, also when it fails. */
MUST_USE struct error *keeper_add(struct keeper *keeper, int fd);
/* The same for one that is to be read. */
MUST_USE struct error *keeper_add_counter(struct keeper *keeper, int fd, size_t slot);
/* The same for an event that can be done without. */
MUST_USE struct error *keeper_add_optional(struct keeper *keeper, int fd);
/* Disables those events, or closes them `for_good`. */
void keeper_silence_optional(struct keeper *keeper, bool for_good);
/* The counters' sums by slot, until the next call. NULL if there are none or a child is silent. */
const struct reading *keeper_read(struct keeper *keeper);
/* Returns when all are closed. */
void keeper_deinit(struct keeper *keeper);
