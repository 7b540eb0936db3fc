/* Something that holds code: a file, the vDSO, a part of the kernel, or anonymous memory. */
#pragma once

#include "common/base.h"
#include "proto/profile.pb-c.h"

#include <sys/stat.h>

struct binary {
    uint32_t number; /* from 1, never reused */
    Pb__ModuleKind kind;
    char *path; /* as the process sees it */
    /*
     * The very file that is mapped, or -1. Its owner can still overwrite or truncate it: the agent
     * turns a fault in any mapping of it into zeroes, so read it as hostile.
     */
    int fd;
    struct stat status;          /* of `fd`, when it was opened */
    const char *problem;         /* why an ELF file has no `fd` */
    struct unwind_table *unwind; /* the unwinder's; NULL until it needs one */
    struct symbols *symbols;     /* a runtime's, which it owns; else NULL */

    /* The registry's. */
    uint32_t references;
    uint64_t device, inode; /* as the kernel reports them for a mapping */
    uint64_t idle_since_ns;
};
