/* The session process's own settings, and its cost. */
#pragma once

#include "proto/profile.pb-c.h"

#include <sys/resource.h>

/* Before anything is opened: the descriptors from SHARED_STDIO_FD are for a command's streams. */
void self_reserve_stdio(void);
/* Makes the descriptor one of /dev/null. */
void self_nullify(int fd);
/* The parent is the relay, whose cost is the agent's too. */
void self_count_relay(void);
/* Prepares the process, and returns the limit on descriptors that it had before. */
struct rlimit self_prepare(void);
/* The CPU time and peak resident memory of this process and of the relay. */
void self_measure(Pb__Cost *cost);
