#include "client/remote/event_tables.h"

#include "client/remote/conversation.h"
#include "common/nearest.h"

#include <dlfcn.h>
#include <glib.h>
#include <inttypes.h>
#include <perfmon/pfmlib_perf_event.h>

#define LIBRARY "libpfm.so.4"
#define SKYLAKE_SERVER 85
#define FIRST_CASCADE_LAKE_STEPPING 5

struct models {
    const char *table;
    uint16_t numbers[8];
};

static const struct models intel[] = {
    {"nhm", {26, 30, 31}},
    {"nhm_ex", {46}},
    {"wsm", {37}},
    {"wsm_dp", {44, 47}},
    {"snb", {42}},
    {"snb_ep", {45}},
    {"ivb", {58}},
    {"ivb_ep", {62}},
    {"hsw", {60, 69, 70}},
    {"hsw_ep", {63}},
    {"bdw", {61, 71}},
    {"bdw_ep", {79, 86}},
    {"skl", {78, 94, 142, 158, 165, 166}},
    {"skx", {SKYLAKE_SERVER}},
    {"icl", {108, 125, 126, 140, 141, 157, 167}},
    {"icx", {106}},
    {"spr", {143, 207}},
    {"slm", {55, 76, 77}},
    {"glm", {92, 95}},
    {"knl", {87}},
    {"knm", {133}},
    {0},
};

static const struct models arm[] = {
    {"arm_ac53", {0xd03}},
    {"arm_ac57", {0xd07}},
    {"arm_n1", {0xd0c}},
    {"arm_n2", {0xd49}},
    {"arm_v1", {0xd40}},
    {"arm_v2", {0xd4f}},
    {0},
};

static const char *find_model(const struct models *list, uint32_t model)
{
    for (; list->table; list++) {
        for (const uint16_t *number = list->numbers; *number; number++) {
            if (*number == model)
                return list->table;
        }
    }
    return NULL;
}

static const char *amd_table(uint32_t family, uint32_t model)
{
    switch (family) {
    case 0x15:
        return "amd64_fam15h_interlagos";
    case 0x16:
        return "amd64_fam16h";
    case 0x17:
        return model >= 0x30 ? "amd64_fam17h_zen2" : "amd64_fam17h_zen1";
    case 0x19:
        return model >> 4 == 1 || model >= 0x60 ? "amd64_fam19h_zen4" : "amd64_fam19h_zen3";
    case 0x1a:
        return "amd64_fam1ah_zen5";
    default:
        return NULL;
    }
}

const char *event_table_for(const Pb__Lookup *processor)
{
    if (g_str_equal(processor->vendor, "AuthenticAMD"))
        return amd_table(processor->family, processor->model);
    if (g_str_equal(processor->vendor, "0x41"))
        return find_model(arm, processor->model);
    if (!g_str_equal(processor->vendor, "GenuineIntel") || processor->family != 6)
        return NULL;
    if (processor->model == SKYLAKE_SERVER && processor->stepping >= FIRST_CASCADE_LAKE_STEPPING)
        return "clx";
    return find_model(intel, processor->model);
}

#define FUNCTION(name) __typeof__(pfm_##name) *name
#define LOAD(pfm, name) ((pfm)->name = dlsym((pfm)->library, "pfm_" #name))

struct pfm {
    void *library;
    pfm_pmu_info_t table; /* `is_present` is 0 if there is none */
    FUNCTION(initialize);
    FUNCTION(strerror);
    FUNCTION(get_pmu_info);
    FUNCTION(get_event_next);
    FUNCTION(get_event_info);
    FUNCTION(get_event_attr_info);
    FUNCTION(get_os_event_encoding);
};

static void pfm_unload(struct pfm *pfm)
{
    if (pfm->library)
        dlclose(pfm->library);
}

static void pfm_load(struct pfm *pfm, const char *table)
{
    pfm->library = dlopen(LIBRARY, RTLD_NOW);
    if (!pfm->library || !LOAD(pfm, initialize) || !LOAD(pfm, strerror) ||
        !LOAD(pfm, get_pmu_info) || !LOAD(pfm, get_event_next) || !LOAD(pfm, get_event_info) ||
        !LOAD(pfm, get_event_attr_info) || !LOAD(pfm, get_os_event_encoding))
        return;
    /* The library's only way to be told of another machine. */
    setenv("LIBPFM_FORCE_PMU", table, true);
    pfm->initialize();
    unsetenv("LIBPFM_FORCE_PMU");
    /* The installed library may have more tables than its header did. */
    for (int id = 0; id < 2 * PFM_PMU_MAX; id++) {
        pfm_pmu_info_t info = {.size = sizeof(info)};
        if (pfm->get_pmu_info((pfm_pmu_t)id, &info) == PFM_SUCCESS && info.is_present &&
            g_str_equal(info.name, table))
            pfm->table = info;
    }
}

static void offer_names(const struct pfm *pfm, struct nearest *nearest)
{
    int id = pfm->table.is_present ? pfm->table.first_event : -1;
    for (; id != -1; id = pfm->get_event_next(id)) {
        pfm_event_info_t event = {.size = sizeof(event)};
        if (pfm->get_event_info(id, PFM_OS_NONE, &event) != PFM_SUCCESS)
            continue;
        nearest_offer(nearest, event.name);
        for (int i = 0; i < event.nattrs; i++) {
            pfm_event_attr_info_t mask = {.size = sizeof(mask)};
            if (pfm->get_event_attr_info(id, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
                mask.type != PFM_ATTR_UMASK)
                continue;
            g_autofree char *name = g_strdup_printf("%s:%s", event.name, mask.name);
            nearest_offer(nearest, name);
        }
    }
}

static char *spell(const struct perf_event_attr *attr)
{
    g_autofree char *modifiers =
        g_strdup_printf("%s%s%.*s", attr->exclude_kernel ? "u" : "", attr->exclude_user ? "k" : "",
                        (int)attr->precise_ip, "ppp");
    if (attr->config1)
        return g_strdup_printf("cpu/config=%#" PRIx64 ",config1=%#" PRIx64 "/%s", attr->config,
                               attr->config1, modifiers);
    return g_strdup_printf("r%" PRIx64 "%s%s", attr->config, *modifiers ? ":" : "", modifiers);
}

static struct error *explain_unknown(const struct pfm *pfm, const Pb__UnknownEvent *unknown)
{
    struct nearest nearest = {.typed = unknown->stem};
    nearest_offer(&nearest, unknown->nearest);
    offer_names(pfm, &nearest);
    struct error *error = error_new("the target has no such event");
    if (*nearest.name)
        return error_advise(error, "did you mean '%s'?", nearest.name);
    if (!pfm->table.is_present)
        return error_advise(error, "libpfm4 here has no names for its processor, so give a code "
                                   "such as r00c0, or see `sonde help stat`");
    return error_advise(error, "see `sonde help stat`, or libpfm4's table %s", pfm->table.name);
}

static struct error *encode(const struct pfm *pfm, const Pb__UnknownEvent *unknown, char **encoding)
{
    struct perf_event_attr attr = {.size = sizeof(attr)};
    pfm_perf_encode_arg_t argument = {.attr = &attr, .size = sizeof(argument)};
    int status = pfm->table.is_present
                     ? pfm->get_os_event_encoding(unknown->stem, PFM_PLM0 | PFM_PLM3,
                                                  PFM_OS_PERF_EVENT, &argument)
                     : PFM_ERR_NOTFOUND;
    if (status == PFM_ERR_NOTFOUND || status == PFM_ERR_ATTR || status == PFM_ERR_INVAL)
        return explain_unknown(pfm, unknown);
    if (status != PFM_SUCCESS)
        return error_new("%s; see the event in libpfm4's table %s", pfm->strerror(status),
                         pfm->table.name);
    *encoding = spell(&attr);
    return NULL;
}

struct error *event_tables_answer(const Pb__Lookup *lookup, const Pb__Start *start,
                                  char **encodings)
{
    AUTO(pfm_unload) struct pfm pfm = {0};
    const char *table = event_table_for(lookup);
    if (table)
        pfm_load(&pfm, table);
    for (size_t i = 0; i < lookup->n_events; i++) {
        const Pb__UnknownEvent *unknown = lookup->events[i];
        size_t index = unknown->index;
        if (index >= start->n_events || encodings[index] ||
            !g_str_has_prefix(start->events[index], unknown->stem))
            return error_new(
                "the agent asked about an event that was not named; " WRONG_AGENT_ADVICE);
        TRY(error_wrap(encode(&pfm, unknown, &encodings[index]), "-e %s", start->events[index]));
    }
    for (size_t i = 0; i < start->n_events; i++)
        encodings[i] = encodings[i] ?: g_strdup("");
    return NULL;
}
