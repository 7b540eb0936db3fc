#include "agentd/engine/events/event_names.h"

#include "agentd/host/tracepoints.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>

#define HARDWARE(config) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config, false, false
#define SOFTWARE(config) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config

static const struct generic {
    const char *name, *alias;
    uint32_t type;
    uint64_t config;
    bool is_clock, kernel_only;
} generics[] = {
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", "", HARDWARE(INSTRUCTIONS)},
    {"cache-references", "", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", "", HARDWARE(CACHE_MISSES)},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", "", HARDWARE(BRANCH_MISSES)},
    {"bus-cycles", "", HARDWARE(BUS_CYCLES)},
    {"ref-cycles", "", HARDWARE(REF_CPU_CYCLES)},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"cpu-clock", "", SOFTWARE(CPU_CLOCK), true, false},
    {"task-clock", "", SOFTWARE(TASK_CLOCK), true, false},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS), false, false},
    {"minor-faults", "", SOFTWARE(PAGE_FAULTS_MIN), false, false},
    {"major-faults", "", SOFTWARE(PAGE_FAULTS_MAJ), false, false},
    {"alignment-faults", "", SOFTWARE(ALIGNMENT_FAULTS), false, false},
    {"emulation-faults", "", SOFTWARE(EMULATION_FAULTS), false, false},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), false, true},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), false, true},
    {"cgroup-switches", "", SOFTWARE(CGROUP_SWITCHES), false, true},
};

void event_set_generic(const struct pmus *pmus, uint32_t type, uint64_t config,
                       struct named_event *event)
{
    bool hybrid = pmus->core_count > 1 && type != PERF_TYPE_SOFTWARE;
    event->code_count = hybrid ? pmus->core_count : 1;
    for (size_t i = 0; i < event->code_count; i++) {
        struct event_code *code = &event->codes[i];
        *code = (struct event_code){.type = type, .config = {config}, .scale = 1};
        if (hybrid && type == PERF_TYPE_RAW)
            code->type = pmus->cores[i].type;
        else if (hybrid)
            code->config[0] |= (uint64_t)pmus->cores[i].type << PERF_PMU_TYPE_SHIFT;
        if (hybrid)
            code->cpus = pmus->cores[i].cpus;
    }
}

struct error *event_add_code(const struct pmus *pmus, const char *pmu, const char *terms,
                             double scale, struct named_event *event)
{
    struct event_code *code = &event->codes[event->code_count];
    TRY(pmu_encode(pmus, pmu, terms, code));
    code->scale *= scale;
    event->code_count++;
    event->loads = strncmp(terms, "mem-loads", 9) == 0 && (!terms[9] || terms[9] == ',');
    if (event->loads && !event->precise) {
        event->precise = MOST_PRECISE;
        event->best_precision = true;
    }
    return NULL;
}

struct search {
    const struct pmus *pmus;
    struct named_event *event;
    struct nearest *nearest;
    char other_pmu[PMU_NAME_SIZE]; /* the one with that event, outside the cores */
    size_t other_count;
};

static bool is_named(struct search *search, const char *name)
{
    nearest_offer(search->nearest, name);
    return strcasecmp(search->nearest->typed, name) == 0;
}

static bool find_generic(struct search *search)
{
    struct named_event *event = search->event;
    for (const struct generic *each = generics; each < generics + COUNT_OF(generics); each++) {
        if (!is_named(search, each->name) && !is_named(search, each->alias))
            continue;
        event_set_generic(search->pmus, each->type, each->config, event);
        event->kernel_only = each->kernel_only;
        if (each->is_clock) {
            event->least_period = FLOOR_EVERY_CYCLE;
            memcpy(event->codes[0].unit, "ns", 3);
        }
        return true;
    }
    return false;
}

/* Each list is in the order of the kernel's numbers. */
static bool find_cache(struct search *search)
{
    static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                         "iTLB",      "branch",    "node"};
    static const char *const accesses[][2] = {
        {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};
    for (size_t cache = 0; cache < COUNT_OF(caches); cache++) {
        for (size_t i = 0; i < 2 * COUNT_OF(accesses); i++) {
            AUTO_FREE char *name = xasprintf("%s-%s", caches[cache], accesses[i / 2][i % 2]);
            if (!is_named(search, name))
                continue;
            event_set_generic(search->pmus, PERF_TYPE_HW_CACHE, cache | i / 2 << 8 | i % 2 << 16,
                              search->event);
            return true;
        }
    }
    return false;
}

static bool find_raw(struct search *search)
{
    const char *name = search->nearest->typed;
    if (*name++ != 'r')
        return false;
    name += strncmp(name, "0x", 2) == 0 ? 2 : 0;
    size_t digits = strspn(name, "0123456789abcdefABCDEF");
    if (!digits || digits > 16 || name[digits])
        return false;
    event_set_generic(search->pmus, PERF_TYPE_RAW, strtoull(name, NULL, 16), search->event);
    return true;
}

static void consider_sysfs(void *context, const char *pmu, const char *name)
{
    struct search *search = context;
    if (strchr(name, '.'))
        return;
    nearest_offer(search->nearest, name);
    if (strcmp(name, search->nearest->typed) == 0 && !search->other_count++)
        (void)snprintf(search->other_pmu, sizeof(search->other_pmu), "%s", pmu);
}

static struct error *find_in_sysfs(struct search *search)
{
    const struct pmus *pmus = search->pmus;
    const char *name = search->nearest->typed;
    for (size_t i = 0; i < pmus->core_count; i++) {
        if (pmu_has_event(pmus, pmus->cores[i].name, name))
            TRY(event_add_code(pmus, pmus->cores[i].name, name, 1, search->event));
    }
    if (!search->event->code_count)
        pmus_each_event(pmus, consider_sysfs, search);
    if (search->other_count > 1)
        return error_new("%zu PMUs have it; choose one, as in %s/%s/", search->other_count,
                         search->other_pmu, name);
    return search->other_count ? event_add_code(pmus, search->other_pmu, name, 1, search->event)
                               : NULL;
}

static struct error *find_tracepoint(struct search *search)
{
    const char *name = search->nearest->typed;
    /* libpfm4's names have colons too, but are in capitals or start with TABLE::. */
    if ((*name >= 'A' && *name <= 'Z') || strstr(name, "::"))
        return NULL;
    uint64_t id;
    TRY(tracepoint_find(search->pmus->root, name, &id, search->nearest));
    struct named_event *event = search->event;
    event->codes[0] = (struct event_code){.type = PERF_TYPE_TRACEPOINT, .config = {id}, .scale = 1};
    event->code_count = id != 0;
    event->kernel_only = strncmp(name, "syscalls:", 9) != 0;
    return NULL;
}

static struct error *find_by_terms(struct search *search, char *terms)
{
    const char *pmu = strsep(&terms, "/");
    char *end = strchr(terms, '/');
    if (!*pmu || !end || end == terms || end[1])
        return error_new("write a PMU's event as in cpu/event=0x3c,umask=0/, and then any of the "
                         "modifiers u, k, p and P");
    *end = '\0';
    return event_add_code(search->pmus, pmu, terms, 1, search->event);
}

/* Copies the name into `stem`, less its modifiers, which go into the event. */
static struct error *take_modifiers(const char *name, char *stem, struct named_event *event)
{
    size_t length = strlen(name), start = length;
    if (!length || length >= EVENT_NAME_SIZE)
        return error_new("an event's name has from 1 to %d characters", EVENT_NAME_SIZE - 1);
    memcpy(stem, name, length + 1);
    while (start && strchr("ukpP", name[start - 1]))
        start--;
    if (start < 2 || start == length || !strchr(":/", name[start - 1]))
        return NULL;
    stem[start - (name[start - 1] == ':')] = '\0';
    for (const char *at = name + start; *at; at++) {
        event->user |= *at == 'u';
        event->kernel |= *at == 'k';
        event->best_precision |= *at == 'P';
        event->precise += *at == 'p';
    }
    if (event->precise > MOST_PRECISE)
        return error_new("the highest precision is ppp");
    if (event->best_precision)
        event->precise = MOST_PRECISE;
    return NULL;
}

struct error *event_parse(const struct pmus *pmus, const char *name, const char *encoding,
                          struct named_event *event, struct unknown_name *unknown)
{
    *event = (struct named_event){0};
    *unknown = (struct unknown_name){.nearest.typed = unknown->stem};
    char *stem = unknown->stem;
    TRY(take_modifiers(name, stem, event));
    memcpy(event->name, name, strlen(name));
    if (*encoding)
        TRY(take_modifiers(encoding, stem, event));

    struct search search = {.pmus = pmus, .event = event, .nearest = &unknown->nearest};
    if (strchr(stem, '/'))
        TRY(find_by_terms(&search, stem));
    else if (!find_generic(&search) && !find_cache(&search) && !find_raw(&search))
        TRY(strchr(stem, ':') ? find_tracepoint(&search) : find_in_sysfs(&search));
    if (!event->least_period)
        event->least_period = !event_uses_pmu(event)                    ? 1
                              : event->loads || strstr(stem, "-misses") ? FLOOR_MISSES
                                                                        : FLOOR_EVERY_CYCLE;
    return NULL;
}

const struct event_code *event_code_on(const struct named_event *event, int cpu)
{
    for (size_t i = 0; i < event->code_count; i++) {
        if (cpu < 0 || event_code_covers(&event->codes[i], (uint32_t)cpu))
            return &event->codes[i];
    }
    return NULL;
}

bool event_uses_pmu(const struct named_event *event)
{
    return event->codes[0].type != PERF_TYPE_SOFTWARE &&
           event->codes[0].type != PERF_TYPE_TRACEPOINT;
}
