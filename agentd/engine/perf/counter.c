#include "agentd/engine/perf/counter.h"

#include "agentd/engine/events/event_set.h"
#include "agentd/engine/perf/perf_attach.h"
#include "agentd/host/facts.h"
#include "common/clock.h"

#include <errno.h>

#define MOST_ATTEMPTS 5
#define PATIENCE_NS NS_PER_S

struct counter {
    const struct engine_plan *plan;
    struct event_set set;
    struct keeper keeper;
    struct event_opening opening;
    size_t refused;
    size_t roots_gone; /* the scope's first so many processes have exited */
    uint64_t start_ns;
};

static struct error *open_on_each_cpu(struct counter *counter, struct perf_place place)
{
    struct perf_event_attr attr = counter->opening.attr;
    attr.exclude_kernel = 1;
    for (size_t i = 0; i < counter->set.cpus.count; i++) {
        place.cpu = counter->set.cpus.items[i];
        int reference = perf_open_at(&attr, place, -1);
        if (reference < 0 && errno == ENODEV) /* it has just gone offline */
            continue;
        if (reference < 0 && errno == EINVAL && attr.inherit_thread)
            return error_new("this kernel cannot count a process without its children; leave out "
                             "--no-children");
        if (reference < 0)
            return error_errno("cannot open a perf event");
        TRY(event_set_open(&counter->set, &counter->opening, place, i, reference));
    }
    return NULL;
}

/* Maps each thread of the scope to its process. */
static void list_threads(const struct scope *scope, struct map *threads)
{
    id_list pids = {0}, tids = {0};
    VEC_FOREACH(pid, &scope->pids)
        VEC_PUSH(&pids, *pid);
    if (scope->kind != SCOPE_LAUNCHED)
        scope_complete(scope, &pids);
    VEC_FOREACH(pid, &pids) {
        tids.count = 0;
        procfs_list(&tids, "/proc/%u/task", *pid);
        VEC_FOREACH(tid, &tids)
            map_put(threads, *tid)->number = *pid;
    }
    VEC_DEINIT(&pids);
    VEC_DEINIT(&tids);
}

static struct error *attach_listed(struct counter *counter, const struct map *threads)
{
    const struct scope *scope = &counter->plan->scope;
    AUTO(map_deinit) struct map refused = {0};
    bool any = false;
    MAP_FOREACH(thread, threads) {
        uint32_t pid = (uint32_t)thread->number;
        struct error *error =
            open_on_each_cpu(counter, (struct perf_place){.subject = (int)map_key(thread)});
        any |= !error;
        TRY(attach_judge(scope, pid, error, &refused));
    }
    counter->refused = refused.count;
    return any ? NULL : attach_explain_nothing(&refused);
}

static size_t count_newcomers(const struct scope *scope, const struct map *known)
{
    AUTO(map_deinit) struct map threads = {0};
    list_threads(scope, &threads);
    size_t count = 0;
    MAP_FOREACH(thread, &threads)
        count += !map_find(known, map_key(thread));
    return count;
}

/*
 * A thread that starts meanwhile may or may not have inherited the events, and with no rings there
 * is no telling which. Giving it its own could count it twice, so the attach is done again.
 */
static struct error *attach(struct counter *counter)
{
    const struct engine_plan *plan = counter->plan;
    uint64_t deadline_ns = now_ns() + PATIENCE_NS;
    size_t newcomers = 1;
    for (int attempt = 0; newcomers && attempt < MOST_ATTEMPTS && now_ns() < deadline_ns;
         attempt++) {
        keeper_deinit(&counter->keeper);
        AUTO(map_deinit) struct map threads = {0};
        list_threads(&plan->scope, &threads);
        TRY(attach_listed(counter, &threads));
        newcomers = scope_is_open(&plan->scope) ? 0 : count_newcomers(&plan->scope, &threads);
    }
    if (newcomers)
        engine_notice(plan,
                      "%zu threads started during the attach and may not be counted; launch the "
                      "program under `sonde stat` to count all",
                      newcomers);
    attach_note_refused(plan, counter->refused);
    return NULL;
}

static bool depends_on_cpu(const event_list *events)
{
    VEC_FOREACH(event, events) {
        if (CPU_COUNT(&event->codes[0].cpus))
            return true;
    }
    return false;
}

static struct error *start(struct counter *counter)
{
    const struct scope *scope = &counter->plan->scope;
    struct event_set *set = &counter->set;
    struct perf_event_attr *attr = &counter->opening.attr;
    id_list online = {0};
    facts_online_cpus(&online);
    AUTO_CLOSE int cgroup = -1;
    bool wide = attach_can_be_wide(counter->plan, (int)online.items[0], &cgroup);
    for (size_t i = 0; (wide || depends_on_cpu(set->events)) && i < online.count; i++)
        VEC_PUSH(&set->cpus, (int)online.items[i]);
    VEC_DEINIT(&online);
    if (!set->cpus.count)
        VEC_PUSH(&set->cpus, -1);
    event_set_init(set);

    attr->inherit = !wide;
    attr->inherit_thread = !wide && !scope->children;
    attr->disabled = attr->enable_on_exec = scope->kind == SCOPE_LAUNCHED;
    TRY(wide ? open_on_each_cpu(counter, perf_place_wide(cgroup, 0)) : attach(counter));
    event_set_hand_over(set, NULL, &counter->keeper);
    counter->start_ns = now_ns();
    return NULL;
}

struct error *counter_start(const struct engine_plan *plan, struct counter **out)
{
    struct counter *counter = *out = NEW(struct counter);
    counter->plan = plan;
    counter->set.events = &plan->events->events;
    counter->opening = (struct event_opening){.keeper = &counter->keeper,
                                              .attr = {.size = sizeof(struct perf_event_attr),
                                                       .type = PERF_TYPE_SOFTWARE,
                                                       .config = PERF_COUNT_SW_CPU_CLOCK,
                                                       .read_format = EVENT_READ_FORMAT}};
    if (!counter->set.events->count)
        return event_explain_none();
    return start(counter);
}

uint64_t counter_elapsed_ns(const struct counter *counter)
{
    return now_ns() - counter->start_ns;
}

bool counter_has_roots(struct counter *counter)
{
    const struct scope *scope = &counter->plan->scope;
    for (; counter->roots_gone < scope->pids.count; counter->roots_gone++) {
        uint32_t pid = scope->pids.items[counter->roots_gone];
        struct task_stat stat;
        if (procfs_task_stat(pid, pid, &stat) && (stat.state != 'Z' || stat.threads > 1))
            return true;
    }
    return scope_is_open(scope);
}

struct error *counter_read(struct counter *counter, Pb__Totals **totals)
{
    *totals = event_set_read(&counter->set, &counter->keeper);
    return *totals ? NULL
                   : error_new("a sonde-keeper process, which held some of the counters, was "
                               "stopped or killed; count again");
}

void counter_stop(struct counter *counter)
{
    keeper_deinit(&counter->keeper);
}
