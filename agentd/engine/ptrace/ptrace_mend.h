/* Undoes what holding a thread has done to the system call that it was in. */
#pragma once

#include "agentd/engine/ptrace/ptrace_regs.h"

struct mending {
    bool was_blocking; /* the call had to be broken off, so the thread may have been asleep */
    bool lost_privileges;
    uint64_t
        repeat_ns; /* if the call starts over: the least time that it should be left in peace */
};

struct mending mend(const struct held_thread *thread);
