/* Who is at the other end of a socket, from the kernel's tables for its network namespace. */
#pragma once

#include "agentd/host/system_call.h"
#include "common/map.h"

/* What has been read so far; its size is bounded. All zeroes is an empty one. */
struct sockets {
    struct map names; /* by inode; NULL for one that no table had */
};

/*
 * Replaces the text of an object that is a socket with "tcp 10.0.0.7:5432", "unix /run/db.sock" or
 * the like, where the tables say. Reading a table can take milliseconds, and is done only for a
 * socket that is new, and only if `may_read`.
 */
void sockets_describe(struct sockets *sockets, uint32_t tid, struct wait_object *object,
                      bool may_read);
void sockets_deinit(struct sockets *sockets);
