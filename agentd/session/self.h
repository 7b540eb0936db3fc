/* The session process's own settings, and its cost. */
#pragma once

#include "proto/profile.pb-c.h"

#include <sys/resource.h>

/* Prepares the process, and returns the limit on descriptors that it had before. */
struct rlimit self_prepare(void);
/* The CPU time and peak resident memory of this process and of the relay. */
void self_measure(Pb__Cost *cost);
