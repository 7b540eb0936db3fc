#include "agentd/host/monitor.h"

#include "agentd/host/gauges.h"
#include "common/clock.h"
#include "common/map.h"
#include "common/message.h"

#define FIRST_INTERVAL_US 400000
#define INTERVAL_US 850000
#define COST_SHARE 1000
#define BUSIEST 4
#define BUSY_PERCENT 2
#define OTHERS_WORTH_FINDING_US 100000

struct monitor {
    struct gauges *gauges;
    struct counters last;
    struct map cpu_ns; /* of every process, by pid */
    int64_t others_us; /* the machine's busy time less the program's, when that was filled in */
    uint64_t last_us, due_us;
};

struct other {
    uint32_t pid;
    uint64_t cpu_us;
};

struct survey {
    struct counters counters;
    struct other busiest[BUSIEST];
};

static void rank(struct other *busiest, struct other other)
{
    for (size_t i = 0; i < BUSIEST; i++) {
        if (other.cpu_us > busiest[i].cpu_us) {
            struct other displaced = busiest[i];
            busiest[i] = other;
            other = displaced;
        }
    }
}

static void find_busiest(struct monitor *monitor, const id_list *profiled, struct other *busiest)
{
    AUTO(map_deinit) struct map ours = {0};
    VEC_FOREACH(pid, profiled)
        map_put(&ours, *pid);
    id_list pids = {0};
    procfs_list(&pids, "/proc");
    struct map cpu_ns = {0};
    VEC_FOREACH(pid, &pids) {
        uint64_t now = map_put(&cpu_ns, *pid)->number = procfs_process_cpu_ns(*pid);
        const struct map_slot *before = map_find(&monitor->cpu_ns, *pid);
        uint64_t used = before && before->number <= now ? now - before->number : now;
        if (!map_find(&ours, *pid))
            rank(busiest, (struct other){*pid, used / NS_PER_US});
    }
    VEC_DEINIT(&pids);
    map_deinit(&monitor->cpu_ns);
    monitor->cpu_ns = cpu_ns;
}

/* Going through every process is the dear part, so it waits until others have used some CPU. */
static void take_survey(struct monitor *monitor, const id_list *profiled, struct survey *survey)
{
    *survey = (struct survey){0};
    gauges_read(monitor->gauges, &survey->counters);
    const uint64_t *value = survey->counters.value;
    int64_t others_us = (int64_t)(value[COUNTER(CPU_USER)] + value[COUNTER(CPU_SYSTEM)]);
    VEC_FOREACH(pid, profiled) {
        gauges_read_process(*pid, &survey->counters);
        others_us -= (int64_t)(procfs_process_cpu_ns(*pid) / NS_PER_US);
    }
    if (monitor->cpu_ns.count && llabs(others_us - monitor->others_us) < OTHERS_WORTH_FINDING_US)
        return;
    monitor->others_us = others_us;
    find_busiest(monitor, profiled, survey->busiest);
}

struct monitor *monitor_create(const id_list *profiled, uint64_t now_us)
{
    struct monitor *monitor = NEW(struct monitor);
    monitor->gauges = gauges_open("", profiled->count ? profiled->items[0] : 0);
    struct survey survey;
    take_survey(monitor, profiled, &survey);
    monitor->last = survey.counters;
    monitor->last_us = now_us;
    monitor->due_us = now_us + FIRST_INTERVAL_US;
    return monitor;
}

bool monitor_is_due(const struct monitor *monitor, uint64_t now_us)
{
    return now_us >= monitor->due_us;
}

/* A total can fall, when a device is removed or a process exits; that interval then has none. */
static void add_counters(Pb__Reading *reading, const struct counters *now,
                         const struct counters *before)
{
    reading->counter = xcalloc(COUNTER_LIMIT, sizeof(*reading->counter));
    reading->value = xcalloc(COUNTER_LIMIT, sizeof(*reading->value));
    for (unsigned counter = 0; counter < COUNTER_LIMIT; counter++) {
        bool level = counter_is_level(counter);
        uint64_t base = level ? 0 : before->value[counter];
        if (!counters_have(now, counter) || !(level || counters_have(before, counter)) ||
            now->value[counter] < base)
            continue;
        reading->counter[reading->n_counter++] = counter;
        reading->value[reading->n_value++] = now->value[counter] - base;
    }
}

static void add_others(Pb__Reading *reading, const struct other *busiest)
{
    reading->other_pid = xcalloc(BUSIEST, sizeof(*reading->other_pid));
    reading->other_name = xcalloc(BUSIEST, sizeof(*reading->other_name));
    reading->other_cpu_us = xcalloc(BUSIEST, sizeof(*reading->other_cpu_us));
    for (size_t i = 0; i < BUSIEST && busiest[i].cpu_us * 100 > reading->length_us * BUSY_PERCENT;
         i++) {
        char name[TASK_NAME_SIZE + 1];
        procfs_read(name, sizeof(name), "/proc/%u/comm", busiest[i].pid);
        reading->other_pid[reading->n_other_pid++] = busiest[i].pid;
        reading->other_name[reading->n_other_name++] = bytes_of(xstrdup(name));
        reading->other_cpu_us[reading->n_other_cpu_us++] = busiest[i].cpu_us;
    }
}

Pb__Reading *monitor_read(struct monitor *monitor, const id_list *profiled, uint64_t now_us)
{
    uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct survey survey;
    take_survey(monitor, profiled, &survey);
    Pb__Reading *reading = NEW(Pb__Reading);
    pb__reading__init(reading);
    reading->end_us = now_us;
    reading->length_us = now_us - MIN(now_us, monitor->last_us);
    add_counters(reading, &survey.counters, &monitor->last);
    add_others(reading, survey.busiest);

    uint64_t cost_us = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began) / NS_PER_US;
    monitor->last = survey.counters;
    monitor->last_us = now_us;
    monitor->due_us = now_us + MAX(INTERVAL_US, cost_us * COST_SHARE);
    return reading;
}
