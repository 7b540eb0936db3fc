#include "agentd/host/pmus.h"

#include "common/nearest.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define DEVICES "%s/sys/bus/event_source/devices"
#define READ(text, pmus, pmu, format, ...)                                                         \
    procfs_read(text, sizeof(text), DEVICES "/%s/" format, (pmus)->root, pmu, __VA_ARGS__)

uint64_t pmu_number(const struct pmus *pmus, const char *pmu, const char *file)
{
    char text[32];
    READ(text, pmus, pmu, "%s", file);
    return strtoull(text, NULL, 0);
}

bool pmu_has_event(const struct pmus *pmus, const char *pmu, const char *name)
{
    char text[8];
    return !strchr(name, '.') && READ(text, pmus, pmu, "events/%s", name);
}

static bool read_cpus(const struct pmus *pmus, const char *pmu, const char *file, cpu_set_t *set)
{
    char text[4096];
    READ(text, pmus, pmu, "%s", file);
    id_list cpus = {0};
    procfs_parse_cpus(text, &cpus);
    VEC_FOREACH(cpu, &cpus)
        CPU_SET(*cpu, set);
    VEC_DEINIT(&cpus);
    return CPU_COUNT(set);
}

static void each_file(const struct pmus *pmus, const char *pmu, const char *folder,
                      grouped_name_fn *each, void *context)
{
    AUTO_FREE char *devices = xasprintf(DEVICES, pmus->root);
    procfs_each_name(devices, pmu, folder, each, context);
}

void pmus_each_event(const struct pmus *pmus, grouped_name_fn *each, void *context)
{
    each_file(pmus, NULL, "events", each, context);
}

static void add_core(void *context, const char *pmu, const char *file)
{
    struct pmus *pmus = context;
    if (strcmp(file, "cpus") != 0)
        return;
    struct core_pmu core = {.type = (uint32_t)pmu_number(pmus, pmu, "type")};
    (void)snprintf(core.name, sizeof(core.name), "%s", pmu);
    if (pmus->core_count < CORE_PMU_LIMIT && read_cpus(pmus, pmu, file, &core.cpus))
        pmus->cores[pmus->core_count++] = core;
}

void pmus_read(struct pmus *pmus, const char *root)
{
    *pmus = (struct pmus){.root = root, .cores[0].name = "cpu"};
    pmus->cores[0].type = (uint32_t)pmu_number(pmus, "cpu", "type");
    if (pmus->cores[0].type)
        pmus->core_count = 1;
    else
        each_file(pmus, NULL, "", add_core, pmus);
    if (pmus->core_count == 1)
        CPU_ZERO(&pmus->cores[0].cpus);
}

/* Spreads the value over the bits that a format such as "config:0-7,32-35" lists. */
static bool deposit(struct event_code *code, const char *format, uint64_t value)
{
    const char *bit_list = strchr(format, ':');
    size_t word = bit_list && bit_list - format == 7 ? (size_t)(format[6] - '0') : 0;
    if (!bit_list || word >= COUNT_OF(code->config))
        return !value;
    id_list bits = {0};
    procfs_parse_cpus(bit_list + 1, &bits);
    VEC_FOREACH(bit, &bits) {
        uint64_t mask = UINT64_C(1) << (*bit & 63);
        code->config[word] = (code->config[word] & ~mask) | (value & 1 ? mask : 0);
        value >>= 1;
    }
    VEC_DEINIT(&bits);
    return !value;
}

static void offer(void *context, const char *pmu, const char *name)
{
    if (!strchr(name, '.'))
        nearest_offer(context, name);
}

static struct error *explain_term(const struct pmus *pmus, const char *pmu, const char *term)
{
    struct nearest nearest = {.typed = term};
    each_file(pmus, pmu, "format", offer, &nearest);
    each_file(pmus, pmu, "events", offer, &nearest);
    struct error *error = error_new("the PMU %s has no event or field '%s'", pmu, term);
    return *nearest.name ? error_advise(error, "did you mean '%s'?", nearest.name)
                         : error_advise(error, "see " DEVICES "/%s there", "", pmu);
}

static struct error *set_field(const struct pmus *pmus, const char *pmu, char *term,
                               struct event_code *code)
{
    const char *field = strsep(&term, "="), *text = term ? term : "1";
    char *end, format[128];
    errno = 0;
    uint64_t value = strtoull(text, &end, 0);
    if (errno || *end || end == text)
        return error_new("%s needs a number, not '%s'", field, text);
    if (!strcmp(field, "config") || !strcmp(field, "config1") || !strcmp(field, "config2"))
        (void)snprintf(format, sizeof(format), "%s:0-63", field);
    else if (!READ(format, pmus, pmu, "format/%s", field))
        return explain_term(pmus, pmu, field);
    return deposit(code, format, value)
               ? NULL
               : error_new("%s is too large for %s (%s)", text, field, format);
}

static struct error *set_event(const struct pmus *pmus, const char *pmu, const char *name,
                               struct event_code *code)
{
    char terms[256], scale[64];
    READ(terms, pmus, pmu, "events/%s", name);
    for (char *rest = terms, *term; (term = strsep(&rest, ","));) {
        if (!strchr(term, '?')) /* a field that is left for the user to give */
            TRY(set_field(pmus, pmu, term, code));
    }
    if (READ(scale, pmus, pmu, "events/%s.scale", name))
        code->scale = strtod(scale, NULL);
    READ(code->unit, pmus, pmu, "events/%s.unit", name);
    return NULL;
}

/* Recent Intel cores give these only to a group that has the right leader. */
static struct error *set_leader(const struct pmus *pmus, const char *pmu, const char *name,
                                struct event_code *code)
{
    const char *leader = !strcmp(name, "mem-loads")      ? "mem-loads-aux"
                         : !strncmp(name, "topdown-", 8) ? "slots"
                                                         : NULL;
    struct event_code found = {0};
    if (leader && pmu_has_event(pmus, pmu, leader))
        TRY(set_event(pmus, pmu, leader, &found));
    code->leader = found.config[0];
    return NULL;
}

struct error *pmu_encode(const struct pmus *pmus, const char *pmu, const char *terms,
                         struct event_code *code)
{
    *code = (struct event_code){.type = (uint32_t)pmu_number(pmus, pmu, "type"), .scale = 1};
    if (!code->type)
        return error_new("this machine has no PMU called %s; see " DEVICES " there", pmu, "");
    const struct core_pmu *core = pmus->cores;
    while (core < pmus->cores + pmus->core_count && strcmp(core->name, pmu) != 0)
        core++;
    if (core < pmus->cores + pmus->core_count)
        code->cpus = core->cpus;
    else
        code->shared = read_cpus(pmus, pmu, "cpumask", &code->cpus);

    AUTO_FREE char *copy = xstrdup(terms);
    for (char *rest = copy, *term; (term = strsep(&rest, ","));) {
        if (pmu_has_event(pmus, pmu, term)) {
            TRY(set_event(pmus, pmu, term, code));
            TRY(set_leader(pmus, pmu, term, code));
        } else {
            TRY(set_field(pmus, pmu, term, code));
        }
    }
    return NULL;
}

static uint32_t field_number(const char *text, const char *key)
{
    const char *value = procfs_field(text, key);
    return value ? (uint32_t)strtoul(value, NULL, 0) : 0;
}

struct processor pmus_processor(const struct pmus *pmus)
{
    char text[1024];
    procfs_read(text, sizeof(text), "%s/proc/cpuinfo", pmus->root);
    struct processor processor = {
        .family = field_number(text, "cpu family"),
        .model = field_number(text, "model\t") | field_number(text, "CPU part"),
        .stepping = field_number(text, "stepping"),
    };
    const char *vendor = procfs_field(text, "vendor_id") ?: procfs_field(text, "CPU implementer");
    if (vendor)
        (void)sscanf(vendor, "%15[A-Za-z0-9]", processor.vendor);
    return processor;
}
