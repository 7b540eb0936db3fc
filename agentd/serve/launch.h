/*
 * Runs the user's command, in a session of its own and with no shell in between. It is held before
 * its exec until the engine is ready, and is hung up on if its parent dies.
 */
#pragma once

#include "agentd/runtime/jit/sweeper.h"
#include "agentd/serve/keeper.h"
#include "common/channels.h"

#include <sys/resource.h>

struct launch {
    pid_t pid; /* 0 before it starts and after it has been reaped */
    int gate, verdict;
    int terminal; /* the master side, or -1 */
    struct sweeper sweeper;
    struct keeper keeper; /* its parent in place of the session, if the request names one */
};

/*
 * Forks, so call it before any thread starts. `files` is the limit that the login had. Unless
 * `login_pid` is 0, the command gets that process's user, limits and environment. If it will be
 * `lists_code`, any JIT in it is asked to list its code.
 */
MUST_USE struct error *launch_prepare(struct launch *launch, const Pb__Launch *request,
                                      struct channels *channels, const struct rlimit *files,
                                      pid_t login_pid, bool lists_code);
/* Lets it exec. On failure `*status` is 126 or 127 as in a shell, or 0 if it did not get that far.
 */
MUST_USE struct error *launch_release(struct launch *launch, const Pb__Launch *request,
                                      uint32_t *status);
/* Goes to its process group, or for SIGINT to whichever has its terminal. */
void launch_signal(const struct launch *launch, int signal);
void launch_resize(const struct launch *launch, const Pb__TerminalSize *size);
/* False if it is still running. The time is its own and that of the children it waited for. */
bool launch_reap(struct launch *launch, uint32_t *status, uint64_t *cpu_ns);
