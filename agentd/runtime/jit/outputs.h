/* Finds the files that a process's JIT writes, under the process's own root and its own id. */
#pragma once

#include "agentd/host/procfs.h"

struct outputs {
    int directory;         /* its /tmp, or -1 */
    uint32_t own_pid;      /* in its own namespace */
    uint32_t user;         /* a file must be this user's, or root's */
    uint64_t since_unix_s; /* an older one was left by an earlier process with that id */
};

/* Call it early: it needs a living thread. Without one, it takes the process to be like the agent.
 */
void outputs_init(struct outputs *outputs, uint32_t pid, uint32_t tid);
void outputs_deinit(struct outputs *outputs);

/* Opens /tmp/PREFIX-PID.SUFFIX, or returns -1. Then `*refusal` is set if there is such a file. */
int outputs_open(const struct outputs *outputs, const char *prefix, const char *suffix,
                 const char **refusal);
/* A JIT announces its jitdump by mapping it. Returns -1 if the region is anything else. */
int outputs_open_mapped(uint32_t tid, const struct region *region);
