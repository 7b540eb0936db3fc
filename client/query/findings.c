#include "client/query/findings.h"

#include "client/query/machine.h"

/* Below this the kernel's ticks make shares of time too rough to speak of. */
#define SHORTEST_WINDOW_US 300000

struct evidence {
    const struct query *query;
    struct steps window;
    const struct statistic *counters;
    double cpus;
    GPtrArray *findings;
};

#define FIND(evidence, ...) g_ptr_array_add((evidence)->findings, g_strdup_printf(__VA_ARGS__))

static double mean(const struct evidence *evidence, Pb__Counter counter)
{
    return statistic_mean(&evidence->counters[counter]);
}

/* Of the time, for a counter in microseconds. */
static double percent(const struct evidence *evidence, Pb__Counter counter)
{
    return mean(evidence, counter) / 1e4;
}

static void find_rivals(const struct evidence *evidence)
{
    double idle = percent(evidence, COUNTER(CPU_IDLE)) + percent(evidence, COUNTER(CPU_IOWAIT));
    other_list others = {0};
    machine_others(evidence->query->profile, &evidence->window, &others);
    if (others.count && statistic_mean(&others.items->cpu) >= 2e5 && idle / evidence->cpus < 10 &&
        evidence->counters[COUNTER(CPU_IDLE)].covered_s > 0)
        FIND(evidence,
             "the CPUs were %.0f%% busy, and %s (pid %u) used %.0f%% of one; see --view system",
             100 - idle / evidence->cpus, others.items->name, others.items->pid,
             statistic_mean(&others.items->cpu) / 1e4);
    VEC_DEINIT(&others);
}

static void find_cpu_shortage(const struct evidence *evidence)
{
    if (percent(evidence, COUNTER(THROTTLED)) >= 2)
        FIND(evidence,
             "the cgroup was throttled for %.2f s; raise its CPU limit (cpu.max, CPUQuota= or the "
             "container's)",
             evidence->counters[COUNTER(THROTTLED)].sum / 1e6);
    double steal = percent(evidence, COUNTER(CPU_STEAL)) / evidence->cpus;
    if (steal >= 5)
        FIND(evidence, "the hypervisor took %.0f%% of the CPUs' time; look at the host's load",
             steal);
    find_rivals(evidence);
}

static void find_memory_shortage(const struct evidence *evidence)
{
    const struct statistic *counters = evidence->counters;
    if (counters[COUNTER(OOM_KILLS)].sum >= 0.5)
        FIND(evidence, "the kernel killed a process for lack of memory; see `dmesg` there");
    double swapped = mean(evidence, COUNTER(SWAP_IN)) + mean(evidence, COUNTER(SWAP_OUT));
    if (swapped >= 1000)
        FIND(evidence, "the machine swapped %.1f MB a second; see --view timeline",
             swapped * 1024e-6);
    if (percent(evidence, COUNTER(PRESSURE_MEMORY)) >= 5)
        FIND(evidence, "some task awaited memory for %.0f%% of the time; see --view system",
             percent(evidence, COUNTER(PRESSURE_MEMORY)));
    double remote = mean(evidence, COUNTER(NUMA_REMOTE));
    if (remote >= 1000 && remote >= mean(evidence, COUNTER(NUMA_LOCAL)) / 4)
        FIND(evidence,
             "%.0f%% of new pages came from another NUMA node; check with `numastat` there",
             100 * remote / (remote + mean(evidence, COUNTER(NUMA_LOCAL))));
}

GPtrArray *findings_of(const struct summary *summary, const struct query *query)
{
    struct evidence evidence = {.query = query,
                                .window = steps_of(query, 1),
                                .cpus = MAX(summary->header->host->cpus, 1),
                                .findings = g_ptr_array_new_with_free_func(g_free)};
    if (evidence.window.end_us - evidence.window.begin_us < SHORTEST_WINDOW_US)
        return evidence.findings;
    AUTO_FREE struct machine_step *machine = machine_over(query->profile, &evidence.window);
    evidence.counters = machine->counters;
    double queued_s = summary->threads.active.runnable_s;
    if (queued_s >= 0.05 && queued_s >= time_split_total(summary->threads.active) / 10)
        FIND(&evidence, "%.0f%% of the time was spent waiting for a CPU; see --view threads",
             100 * queued_s / time_split_total(summary->threads.active));
    find_cpu_shortage(&evidence);
    find_memory_shortage(&evidence);
    if (percent(&evidence, COUNTER(PRESSURE_IO)) >= 20)
        FIND(&evidence, "some task awaited a disk for %.0f%% of the time; see --view timeline",
             percent(&evidence, COUNTER(PRESSURE_IO)));
    return evidence.findings;
}
