/*
 * Keeps one standing recording going, in a child process: waits for what it is about, and starts it
 * again when it has ended. It tells of each change in a line on stderr.
 */
#pragma once

#include "common/base.h"
#include "proto/wire.pb-c.h"

#include <sys/types.h>

#define STANDING_NEVER UINT64_MAX

struct standing {
    const Pb__Start *start;
    pid_t pid;  /* 0 between recordings */
    int cgroup; /* the one that is being recorded, or -1 */
    uint64_t started_ns, delay_ns;
    uint64_t due_ns;
    bool waiting, ending;
};

struct standing standing_new(const Pb__Start *start);
/* Call it once `due_ns` has come. The child closes `lock`. */
void standing_attend(struct standing *standing, int lock);
/* Its process has ended, with that status from waitpid(). */
void standing_reap(struct standing *standing, int status, bool restarts);
/* Asks the recording to finish. If it does not, a later standing_attend() kills it. */
void standing_end(struct standing *standing);
