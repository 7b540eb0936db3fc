/*
 * A file's SHA-256, remembered between runs by device, inode, size and change time. The memory is a
 * table of fixed size in a private directory, which any number of processes can share.
 */
#pragma once

#include "common/digest.h"

/* A descriptor for identity_of(), or -1, which also works but remembers nothing. */
int identity_open_table(int directory);
MUST_USE struct error *identity_of(int table, int fd, struct digest *digest);
