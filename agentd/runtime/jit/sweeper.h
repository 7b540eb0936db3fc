/*
 * A process that removes the files which switches.h made a launched command write. It is apart from
 * the session, so that it acts at once, as the command's user, after the sampling has ended, and
 * even if the session is killed. It learns of a runtime when that creates a file in /tmp.
 */
#pragma once

#include "common/base.h"

/* All zeroes is none. */
struct sweeper {
    pid_t pid;
    int socket;
};

/* Forks, so call it before any thread starts. `login_pid` is as for launch_prepare(). */
void sweeper_start(struct sweeper *sweeper, pid_t login_pid);
/* Tells it of a runtime, whose /tmp may be another. */
void sweeper_tell(const struct sweeper *sweeper, uint32_t pid);
/* Has it remove the rest and end, and waits a moment for that. */
void sweeper_finish(struct sweeper *sweeper);
