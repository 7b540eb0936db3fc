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

struct keeper {
    VEC(int) held;
    VEC(struct keeper_child) children;
    size_t limit; /* how many this process holds itself; 0 for a share of RLIMIT_NOFILE */
};

/* Takes the descriptor, also when it fails. */
MUST_USE struct error *keeper_add(struct keeper *keeper, int fd);
/* Returns when all are closed. */
void keeper_deinit(struct keeper *keeper);
