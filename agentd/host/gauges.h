/* Reads the machine's counters, as they have stood since boot, from files that it keeps open. */
#pragma once

#include "agentd/host/procfs.h"
#include "common/counters.h"

/* `root` is where /proc and /sys are: "" but in tests. Throttling is that of `pid`'s cgroup. */
struct gauges *gauges_open(const char *root, uint32_t pid);
void gauges_close(struct gauges *gauges);
void gauges_read(struct gauges *gauges, struct counters *counters);
/* Adds a process's memory and I/O, which includes that of the children it has waited for. */
void gauges_read_process(uint32_t pid, struct counters *counters);
