/* Something that holds code: a file, the vDSO, a part of the kernel, or anonymous memory. */
#pragma once

#include "common/base.h"
#include "proto/profile.pb-c.h"

struct binary {
    uint32_t number; /* from 1, never reused */
    Pb__ModuleKind kind;
    char *path; /* as the process sees it */
    /*
     * The very file that is mapped, or -1. Its owner can still overwrite or truncate it: the agent
     * turns a fault in any mapping of it into zeroes, so read it as hostile.
     */
    int fd;
    struct unwind_table *unwind; /* the unwinder's; NULL until it needs one */
};
