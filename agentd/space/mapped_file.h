/* Opens the file behind a mapping: that very file, or none, whatever is at its path by now. */
#pragma once

#include "agentd/host/procfs.h"

#include <sys/stat.h>

struct mapped_file {
    uint32_t tid; /* a thread of the process, which may have exited */
    const struct region *region;
    uint64_t generation; /* of the inode; 0 if unknown */
    uint64_t mapped_ns;  /* 0 if the mapping was read from /proc just now */
};

/* Returns a descriptor, or -1 and a static string that says why. */
int mapped_file_open(const struct mapped_file *file, const char **problem);

/* False if the file was written after `before` was taken. Being renamed or deleted is no change. */
bool file_unchanged(int fd, const struct stat *before);

/* The path without the kernel's " (deleted)". The caller frees it. */
char *region_plain_path(const struct region *region);
