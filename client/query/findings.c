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
    machine_others(evidence->query, &evidence->window, &others);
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

/* `query` is of one host. */
static void find_on_host(GPtrArray *findings, const struct query *query, struct time_split split)
{
    struct evidence evidence = {.query = query,
                                .window = steps_of(query, 1),
                                .cpus = MAX(first_stream(query)->header->host->cpus, 1),
                                .findings = findings};
    if (evidence.window.end_us - evidence.window.begin_us < SHORTEST_WINDOW_US)
        return;
    AUTO_FREE struct machine_step *machine = machine_over(query, &evidence.window);
    evidence.counters = machine->counters;
    if (split.runnable_s >= 0.05 && split.runnable_s >= time_split_total(split) / 10)
        FIND(&evidence, "%.0f%% of the time was spent waiting for a CPU; see --view threads",
             100 * split.runnable_s / time_split_total(split));
    find_cpu_shortage(&evidence);
    find_memory_shortage(&evidence);
    if (percent(&evidence, COUNTER(PRESSURE_IO)) >= 20)
        FIND(&evidence, "some task awaited a disk for %.0f%% of the time; see --view timeline",
             percent(&evidence, COUNTER(PRESSURE_IO)));
}

/* Host by host, as one host's trouble would vanish in the mean of a hundred. */
GPtrArray *findings_of(const struct summary *summary, const struct query *query)
{
    GPtrArray *findings = g_ptr_array_new_with_free_func(g_free);
    VEC_FOREACH(host, &summary->hosts) {
        struct filter filter = *query->filter;
        filter.streams = host->streams;
        size_t first = findings->len;
        find_on_host(findings, &(struct query){query->profile, query->names, &filter}, host->split);
        for (size_t i = first; summary->hosts.count > 1 && i < findings->len; i++) {
            g_autofree char *finding = findings->pdata[i];
            findings->pdata[i] = g_strdup_printf("%s: %s", host->name, finding);
        }
    }
    return findings;
}
