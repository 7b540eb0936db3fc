#include "agentd/engine/events/event_plan.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static const char *const load_suffixes[LOAD_METRICS] = {"",    "-cycles", "-l1",     "-l2",
                                                        "-l3", "-ram",    "-remote", "-other"};

enum load_metric load_source(uint64_t data_source)
{
    union perf_mem_data_src source = {.val = data_source};
    uint64_t level = source.mem_lvl & PERF_MEM_LVL_HIT ? source.mem_lvl : 0;
    uint64_t number = source.mem_lvl & PERF_MEM_LVL_MISS ? 0 : source.mem_lvl_num;
    if (source.mem_remote || level & (PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2 |
                                      PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2))
        return LOAD_FROM_REMOTE;
    if (number == PERF_MEM_LVLNUM_RAM || level & PERF_MEM_LVL_LOC_RAM)
        return LOAD_FROM_RAM;
    if (number == PERF_MEM_LVLNUM_L3 || level & PERF_MEM_LVL_L3)
        return LOAD_FROM_L3;
    if (number == PERF_MEM_LVLNUM_L2 || level & PERF_MEM_LVL_L2)
        return LOAD_FROM_L2;
    if (number == PERF_MEM_LVLNUM_L1 || number == PERF_MEM_LVLNUM_LFB ||
        level & (PERF_MEM_LVL_L1 | PERF_MEM_LVL_LFB))
        return LOAD_FROM_L1;
    return LOAD_FROM_OTHER;
}

struct error *event_availability(const struct pmus *pmus, const char *name, enum event_use use)
{
    struct named_event event;
    struct unknown_name unknown;
    TRY(event_parse(pmus, name, "", &event, &unknown));
    return event.code_count ? event_check(&event, use) : error_new("there is no such event here");
}

static bool is_planned(const struct event_plan *plan, const char *name)
{
    VEC_FOREACH(event, &plan->events) {
        if (strcmp(event->name, name) == 0)
            return true;
    }
    return false;
}

static void add_unknown(struct event_plan *plan, size_t index, const struct unknown_name *name)
{
    Pb__UnknownEvent *unknown = NEW(Pb__UnknownEvent);
    pb__unknown_event__init(unknown);
    unknown->index = (uint32_t)index;
    unknown->stem = xstrdup(name->stem);
    unknown->nearest = xstrdup(name->nearest.name);
    VEC_PUSH(&plan->unknown, unknown);
}

static struct error *parse_named(struct event_plan *plan, const struct pmus *pmus,
                                 const Pb__Start *start, size_t index)
{
    const char *name = start->events[index];
    struct named_event event;
    struct unknown_name unknown;
    TRY(event_parse(pmus, name, index < start->n_encodings ? start->encodings[index] : "", &event,
                    &unknown));
    if (!event.code_count)
        add_unknown(plan, index, &unknown);
    else if (!is_planned(plan, name))
        VEC_PUSH(&plan->events, event);
    return NULL;
}

struct omission {
    char *names;
    struct error *reason;
};

typedef VEC(struct omission) omission_list;

/* Events with one reason share a line. */
static void omit(omission_list *omissions, const char *name, struct error *reason)
{
    name = strcmp(name, "slots-total") == 0 ? "the top-down categories" : name;
    VEC_FOREACH(each, omissions) {
        if (strcmp(each->reason->message, reason->message) != 0)
            continue;
        AUTO_FREE char *earlier = each->names;
        each->names = xasprintf("%s, %s", earlier, name);
        error_destroy(reason);
        return;
    }
    VEC_PUSH(omissions, {xstrdup(name), reason});
}

static struct error *explain_unlisted(const struct pmus *pmus, enum event_use use)
{
    return event_availability(pmus, "cycles", use)
               ?: error_new("this processor's PMU does not have it");
}

/* Returns true if the machine has no PMU. */
static bool add_working(struct event_plan *plan, const struct pmus *pmus, event_list *wanted)
{
    omission_list omissions = {0};
    bool no_pmu = false;
    VEC_FOREACH(event, wanted) {
        if (is_planned(plan, event->name) || (event->loads && plan->use != USE_SAMPLING))
            continue;
        struct error *error =
            event->code_count ? event_check(event, plan->use) : explain_unlisted(pmus, plan->use);
        if (!error) {
            VEC_PUSH(&plan->events, *event);
            continue;
        }
        no_pmu |= error->code == ENODEV;
        omit(&omissions, event->name, error);
    }
    VEC_FOREACH(each, &omissions) {
        VEC_PUSH(&plan->notices, xasprintf("left out %s: %s", each->names, each->reason->message));
        free(each->names);
        error_destroy(each->reason);
    }
    VEC_DEINIT(&omissions);
    return no_pmu;
}

static struct error *add_analysis(struct event_plan *plan, const struct pmus *pmus,
                                  const char *analysis)
{
    event_list wanted = {0};
    struct error *error = analysis_events(pmus, analysis, &wanted);
    if (!error && add_working(plan, pmus, &wanted) && strcmp(analysis, "uarch") == 0) {
        wanted.count = 0;
        error = analysis_events(pmus, "software", &wanted);
        add_working(plan, pmus, &wanted);
    }
    VEC_DEINIT(&wanted);
    return error;
}

static void note_coverage(struct event_plan *plan, const struct pmus *pmus,
                          const struct named_event *event)
{
    if (event->code_count >= pmus->core_count || event->codes[0].shared)
        return;
    for (size_t i = 0; i < pmus->core_count; i++) {
        bool covered = false;
        for (size_t k = 0; k < event->code_count; k++)
            covered |= !CPU_COUNT(&event->codes[k].cpus) ||
                       CPU_EQUAL(&event->codes[k].cpus, &pmus->cores[i].cpus);
        if (!covered)
            VEC_PUSH(&plan->notices, xasprintf("%s leaves out what runs on the cores of %s",
                                               event->name, pmus->cores[i].name));
    }
}

static void add_metrics(struct event_plan *plan, struct named_event *event, uint64_t period)
{
    event->metric = (uint32_t)plan->metrics.count + 1;
    event->period = period ? MAX(period, event->least_period) : 0;
    if (event->period > period)
        VEC_PUSH(&plan->notices, xasprintf("the period of %s is raised to %" PRIu64
                                           ", the least that is safe for the target",
                                           event->name, event->period));
    for (size_t i = 0; i < (event->loads ? LOAD_METRICS : 1); i++) {
        Pb__Metric metric = PB__METRIC__INIT;
        metric.name = xasprintf("%s%s", i ? "loads" : event->name, load_suffixes[i]);
        metric.kind = PB__METRIC_KIND__METRIC_KIND_EVENT;
        metric.part_of = i ? event->metric : 0;
        VEC_PUSH(&plan->metrics, metric);
    }
}

struct error *event_plan_make(struct event_plan *plan, const struct pmus *pmus,
                              const Pb__Start *start)
{
    *plan = (struct event_plan){.use = !start->count_only ? USE_SAMPLING
                                       : start->system    ? USE_COUNTING_ALL
                                                          : USE_COUNTING};
    if (start->n_events > NAMED_EVENT_LIMIT)
        return error_new("%zu events are too many; the limit is %d", start->n_events,
                         NAMED_EVENT_LIMIT);
    for (size_t i = 0; i < start->n_events; i++)
        TRY(error_wrap(parse_named(plan, pmus, start, i), "-e %.200s", start->events[i]));
    if (plan->unknown.count)
        return NULL;
    VEC_FOREACH(event, &plan->events)
        TRY(error_wrap(event_check(event, plan->use), "cannot %s %s",
                       start->count_only ? "count" : "sample", event->name));
    if (*start->analysis)
        TRY(add_analysis(plan, pmus, start->analysis));
    VEC_FOREACH(event, &plan->events) {
        note_coverage(plan, pmus, event);
        add_metrics(plan, event, start->period);
    }
    return NULL;
}

void event_plan_deinit(struct event_plan *plan)
{
    VEC_FOREACH(metric, &plan->metrics)
        free(metric->name);
    VEC_FOREACH(notice, &plan->notices)
        free(*notice);
    VEC_FOREACH(unknown, &plan->unknown)
        pb__unknown_event__free_unpacked(*unknown, NULL);
    VEC_DEINIT(&plan->events);
    VEC_DEINIT(&plan->metrics);
    VEC_DEINIT(&plan->notices);
    VEC_DEINIT(&plan->unknown);
}
