/* What the target is. */
#pragma once

#include "agentd/host/procfs.h"
#include "proto/profile.pb-c.h"

#include <sys/utsname.h>

#define PARANOID_PATH "/proc/sys/kernel/perf_event_paranoid"
#define KPTR_PATH "/proc/sys/kernel/kptr_restrict"
#define YAMA_PATH "/proc/sys/kernel/yama/ptrace_scope"
#define YAMA_CLOSED 3

/* `host` points into the rest, so this must not move. Its `pmu` is for the engine to fill in. */
struct facts {
    Pb__Host host;
    struct utsname system;
    char cpu_model[128], distribution[128];
};

void facts_read(struct facts *facts);
/* Every online CPU, whatever the agent's own affinity. */
void facts_online_cpus(id_list *cpus);
