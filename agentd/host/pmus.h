/* What sysfs says about the machine's performance monitoring units and their events. */
#pragma once

#include "agentd/host/procfs.h"
#include "common/error.h"

#include <sched.h>

#define CORE_PMU_LIMIT 4
#define PMU_NAME_SIZE 64

struct core_pmu {
    char name[PMU_NAME_SIZE];
    uint32_t type;
    cpu_set_t cpus; /* those that are online; empty if it is the only one */
};

struct pmus {
    const char *root;                      /* what stands before /sys and /proc; usually "" */
    struct core_pmu cores[CORE_PMU_LIMIT]; /* one for each kind of core */
    size_t core_count;
};

void pmus_read(struct pmus *pmus, const char *root);

/* How one PMU is asked for an event. */
struct event_code {
    uint32_t type;
    uint64_t config[3];
    uint64_t leader; /* not 0: it works only in a group behind the event with this config */
    cpu_set_t cpus;  /* empty for all */
    bool shared;     /* it counts for a whole socket or device, and not for a thread */
    double scale;
    char unit[16];
};

static inline bool event_code_covers(const struct event_code *code, uint32_t cpu)
{
    return CPU_ISSET(cpu, &code->cpus) || !CPU_COUNT(&code->cpus);
}

/* `terms` is as between the slashes of cpu/event=0x3c,inv/ or cpu/mem-loads,ldlat=30/. */
MUST_USE struct error *pmu_encode(const struct pmus *pmus, const char *pmu, const char *terms,
                                  struct event_code *code);
bool pmu_has_event(const struct pmus *pmus, const char *pmu, const char *name);
/* A number in a file under the PMU's directory, or 0. */
uint64_t pmu_number(const struct pmus *pmus, const char *pmu, const char *file);

/* The group is the PMU. Names with a dot are files that describe an event. */
void pmus_each_event(const struct pmus *pmus, grouped_name_fn *each, void *context);

/* On Arm the vendor is the implementer's code and the model is the part number. */
struct processor {
    char vendor[16];
    uint32_t family, model, stepping;
};

struct processor pmus_processor(const struct pmus *pmus);
