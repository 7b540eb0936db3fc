#include "agentd/engine/events/event_analyses.h"

#include <stdio.h>
#include <string.h>

/* Loads quicker than this are mostly L1 hits, and would crowd out the ones that matter. */
#define SLOW_LOADS "mem-loads,ldlat=30"

static const struct {
    const char *name;
    const char *events[9];
} analyses[] = {
    {"uarch",
     {"cycles", "instructions", "branch-misses", "cache-misses", "stalled-cycles-frontend",
      "stalled-cycles-backend"}},
    {"memory",
     {"page-faults", "major-faults", "L1-dcache-load-misses", "LLC-load-misses",
      "dTLB-load-misses"}},
    {"software", {"page-faults", "context-switches", "cpu-migrations"}},
    {"stat",
     {"task-clock", "context-switches", "cpu-migrations", "page-faults", "cycles", "instructions",
      "branches", "branch-misses"}},
};

/* The pipeline's slots, and what became of them. The client works out the categories. */
static const char *const slot_names[] = {"slots-total",   "slots-retired", "slots-frontend",
                                         "slots-backend", "slots-issued",  "slots-recovery"};

struct slot_recipe {
    const char *terms[COUNT_OF(slot_names)];
    double width; /* the slots in each event of the first */
};

static struct slot_recipe choose_recipe(const struct pmus *pmus, const char *pmu)
{
    /* From Ice Lake on, the topdown events in sysfs cannot be sampled, but these can. */
    if (pmu_has_event(pmus, pmu, "slots"))
        return (struct slot_recipe){{"event=0xa4,umask=1", "event=0xc2,umask=2",
                                     "event=0x9c,umask=1", "event=0xa4,umask=2"},
                                    1};
    if (pmu_has_event(pmus, pmu, "topdown-recovery-bubbles"))
        return (struct slot_recipe){{"topdown-total-slots", "topdown-slots-retired",
                                     "topdown-fetch-bubbles", NULL, "topdown-slots-issued",
                                     "topdown-recovery-bubbles"},
                                    1};
    uint64_t arm_width = pmu_number(pmus, pmu, "caps/slots");
    if (arm_width && pmu_has_event(pmus, pmu, "stall_slot_backend"))
        return (struct slot_recipe){
            {"cpu_cycles", "op_retired", "stall_slot_frontend", "stall_slot_backend"},
            (double)arm_width};
    struct processor cpu = pmus_processor(pmus);
    bool zen4 = cpu.family == 25 && (cpu.model >> 4 == 1 || cpu.model >= 0x60);
    if (strcmp(cpu.vendor, "AuthenticAMD") == 0 && (zen4 || cpu.family == 26))
        return (struct slot_recipe){{"event=0x76", "event=0xc1", "event=0x1a0,umask=1",
                                     "event=0x1a0,umask=0x1e", "event=0xaa,umask=7"},
                                    zen4 ? 6 : 8};
    return (struct slot_recipe){0};
}

static struct named_event blank(const char *name, uint64_t least_period)
{
    struct named_event event = {.least_period = least_period};
    (void)snprintf(event.name, sizeof(event.name), "%s", name);
    return event;
}

static void add_slots(const struct pmus *pmus, event_list *events)
{
    for (size_t part = 0; part < COUNT_OF(slot_names); part++) {
        struct named_event event = blank(slot_names[part], FLOOR_EVERY_CYCLE);
        for (size_t i = 0; i < pmus->core_count; i++) {
            const char *pmu = pmus->cores[i].name;
            struct slot_recipe recipe = choose_recipe(pmus, pmu);
            if (recipe.terms[part])
                error_destroy(
                    event_add_code(pmus, pmu, recipe.terms[part], part ? 1 : recipe.width, &event));
        }
        if (event.code_count || !part)
            VEC_PUSH(events, event);
    }
}

static void add_loads(const struct pmus *pmus, event_list *events)
{
    struct named_event event = blank("mem-loads", FLOOR_MISSES);
    event.loads = true;
    for (size_t i = 0; i < pmus->core_count; i++)
        error_destroy(event_add_code(pmus, pmus->cores[i].name, SLOW_LOADS, 1, &event));
    VEC_PUSH(events, event);
}

struct error *analysis_events(const struct pmus *pmus, const char *analysis, event_list *events)
{
    size_t which = 0;
    while (which < COUNT_OF(analyses) && strcmp(analysis, analyses[which].name) != 0)
        which++;
    if (which == COUNT_OF(analyses))
        return error_new("this agent has no analysis called %s", analysis);
    for (const char *const *name = analyses[which].events; *name; name++) {
        struct named_event event;
        struct unknown_name unknown;
        TRY(event_parse(pmus, *name, "", &event, &unknown));
        VEC_PUSH(events, event);
    }
    if (strcmp(analysis, "uarch") == 0)
        add_slots(pmus, events);
    if (strcmp(analysis, "memory") == 0)
        add_loads(pmus, events);
    return NULL;
}
