/* Where a binary's separate debug files are. Target and workstation search in the same way. */
#pragma once

#include "common/base.h"

/* Called with each file that was found and that belongs to the binary. It owns `fd`. */
typedef void debug_file_fn(void *context, const char *path, int fd);

/*
 * Looks under the directory `root` for the debug file, the dwz file and the split DWARF of the
 * binary open at `fd`, which is `path` there. It is quick when there are none.
 */
void debug_files_find(int root, const char *path, int fd, debug_file_fn *found, void *context);
