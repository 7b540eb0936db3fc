/* Whole reads and writes, and opening a path that may name anything. Failures leave errno set. */
#pragma once

#include "common/base.h"

MUST_USE bool write_all(int fd, const void *bytes, size_t size);
/* The same for a stream of the user's, which another program may have made non-blocking. */
MUST_USE bool write_waiting(int fd, const void *bytes, size_t size);
/* False, with EIO, if the file ends first. */
MUST_USE bool read_all_at(int fd, void *bytes, size_t size, uint64_t offset);
/* What wait() gave, as a shell reports it. */
uint32_t shell_status(int raw);
/* Opens a regular file to read, or returns -1. It never opens a device or waits on a FIFO. */
MUST_USE int open_regular(int directory, const char *path);
