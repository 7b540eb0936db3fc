/* The views of the machine's counters: system, which sums them up, and timeline. */
#include "client/query/machine.h"
#include "client/view/views.h"

#include <math.h>

#define TEXT_STEPS 40
#define MOST_STEPS 100000
#define TEXT_OTHERS 5

enum scale {
    OF_CPUS,
    OF_A_CPU,
    OF_TIME,
    EVENTS,
    TRAFFIC,
    THREADS,
    MEGAHERTZ,
    MEMORY,
};

static const struct {
    const char *unit, *suffix, *total_unit;
    double factor, total_factor;
} scales[] = {
    [OF_CPUS] = {"% of all CPUs", "_percent", "s", 1e-4, 1e-6},
    [OF_A_CPU] = {"% of a CPU", "_percent", "s", 1e-4, 1e-6},
    [OF_TIME] = {"% of the time", "_percent", "s", 1e-4, 1e-6},
    [EVENTS] = {"a second", "_per_s", "", 1, 1},
    [TRAFFIC] = {"MB/s", "_mb_per_s", "MB", 1024e-6, 1024e-6},
    [THREADS] = {"threads", "", "", 1, 0},
    [MEGAHERTZ] = {"MHz", "", "", 1, 0},
    [MEMORY] = {"MB", "_mb", "", 1024e-6, 0},
};

static const struct gauge {
    Pb__Counter counter;
    enum scale scale;
    const char *key, *description;
    const char *title; /* for the few that the text timeline has room for */
} gauges[] = {
    {COUNTER(CPU_USER), OF_CPUS, "cpu_user", "CPU in user mode", "User %"},
    {COUNTER(CPU_SYSTEM), OF_CPUS, "cpu_system", "CPU in the kernel", "Sys %"},
    {COUNTER(CPU_INTERRUPTS), OF_CPUS, "cpu_interrupts", "CPU in interrupts", NULL},
    {COUNTER(CPU_IDLE), OF_CPUS, "cpu_idle", "CPU idle", NULL},
    {COUNTER(CPU_IOWAIT), OF_CPUS, "cpu_iowait", "CPU idle, awaiting I/O", "I/O %"},
    {COUNTER(CPU_STEAL), OF_CPUS, "cpu_steal", "CPU taken by the hypervisor", "Steal %"},
    {COUNTER(THROTTLED), OF_A_CPU, "cgroup_throttled", "cgroup throttled", NULL},
    {COUNTER(CPU_MHZ), MEGAHERTZ, "cpu_mhz", "CPU frequency", NULL},
    {COUNTER(RUN_QUEUE), THREADS, "run_queue", "run queue", "Queue"},
    {COUNTER(BLOCKED_ON_IO), THREADS, "blocked_on_io", "blocked on I/O", NULL},
    {COUNTER(PRESSURE_CPU), OF_TIME, "pressure_cpu", "some task awaited a CPU", NULL},
    {COUNTER(PRESSURE_MEMORY), OF_TIME, "pressure_memory", "some task awaited memory", NULL},
    {COUNTER(PRESSURE_IO), OF_TIME, "pressure_io", "some task awaited I/O", NULL},
    {COUNTER(SWITCHES), EVENTS, "context_switches", "context switches", NULL},
    {COUNTER(FORKS), EVENTS, "forks", "new processes and threads", NULL},
    {COUNTER(MEMORY_AVAILABLE), MEMORY, "memory_available", "memory available", NULL},
    {COUNTER(PAGE_CACHE), MEMORY, "page_cache", "page cache", NULL},
    {COUNTER(DIRTY), MEMORY, "dirty", "dirty pages", NULL},
    {COUNTER(SWAP_USED), MEMORY, "swap_used", "swap in use", NULL},
    {COUNTER(SWAP_IN), TRAFFIC, "swap_in", "swapped in", NULL},
    {COUNTER(SWAP_OUT), TRAFFIC, "swap_out", "swapped out", NULL},
    {COUNTER(FAULTS), EVENTS, "faults", "page faults", NULL},
    {COUNTER(MAJOR_FAULTS), EVENTS, "major_faults", "page faults that read a disk", NULL},
    {COUNTER(OOM_KILLS), EVENTS, "oom_kills", "kills for lack of memory", NULL},
    {COUNTER(NUMA_LOCAL), EVENTS, "numa_local", "pages from the local NUMA node", NULL},
    {COUNTER(NUMA_REMOTE), EVENTS, "numa_remote", "pages from another NUMA node", NULL},
    {COUNTER(NUMA_MIGRATIONS), EVENTS, "numa_migrations", "pages moved between nodes", NULL},
    {COUNTER(HUGE_PAGES), MEMORY, "huge_pages", "transparent huge pages", NULL},
    {COUNTER(HUGE_FAULTS), EVENTS, "huge_faults", "huge pages allocated", NULL},
    {COUNTER(HUGE_FALLBACKS), EVENTS, "huge_fallbacks", "huge pages refused", NULL},
    {COUNTER(COMPACTION_STALLS), EVENTS, "compaction_stalls", "stalls to compact memory", NULL},
    {COUNTER(DISK_REQUESTS), EVENTS, "disk_requests", "disk requests", NULL},
    {COUNTER(DISK_READ), TRAFFIC, "disk_read", "read from disks", "Read MB/s"},
    {COUNTER(DISK_WRITTEN), TRAFFIC, "disk_written", "written to disks", "Write MB/s"},
    {COUNTER(NETWORK_IN), TRAFFIC, "network_in", "network, received", NULL},
    {COUNTER(NETWORK_OUT), TRAFFIC, "network_out", "network, sent", NULL},
    {COUNTER(LOOPBACK), TRAFFIC, "loopback", "loopback traffic", NULL},
    {COUNTER(PROGRAM_RESIDENT), MEMORY, "program_rss", "program: resident memory", "RSS MB"},
    {COUNTER(PROGRAM_READ), TRAFFIC, "program_read", "program: read", NULL},
    {COUNTER(PROGRAM_WRITTEN), TRAFFIC, "program_written", "program: written", NULL},
    {COUNTER(PROGRAM_DISK_READ), TRAFFIC, "program_disk_read", "program: read from disk", NULL},
    {COUNTER(PROGRAM_DISK_WRITTEN), TRAFFIC, "program_disk_written", "program: written to disk",
     NULL},
};

struct counter_label counter_label(unsigned counter)
{
    for (const struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++) {
        if (gauge->counter == counter)
            return (struct counter_label){gauge->key, gauge->description, scales[gauge->scale].unit,
                                          scales[gauge->scale].factor};
    }
    return (struct counter_label){0};
}

static double mean_of(const struct statistic *statistic, enum scale scale)
{
    double seconds = scale == OF_CPUS ? statistic->cpu_s : statistic->covered_s;
    return seconds > 0 ? statistic->sum / seconds * scales[scale].factor : NAN;
}

double counter_mean(unsigned counter, const struct statistic *statistic)
{
    const struct gauge *gauge = gauges;
    while (gauge->counter != counter)
        gauge++;
    return mean_of(statistic, gauge->scale);
}

static void add_system_row(struct table *table, const struct gauge *gauge,
                           const struct statistic *statistic)
{
    double mean = mean_of(statistic, gauge->scale);
    double peak = gauge->scale == OF_CPUS ? statistic->peak_a_cpu : statistic->peak;
    double total = statistic->sum * scales[gauge->scale].total_factor;
    g_autofree char *amount = scales[gauge->scale].total_factor > 0
                                  ? g_strdup_printf("%.*f %s", gauge->scale == EVENTS ? 0 : 2,
                                                    total, scales[gauge->scale].total_unit)
                                  : g_strdup("");
    table_add(table, (struct cell[]){{.text = gauge->key},
                                     {.text = gauge->description},
                                     {.decimal = mean},
                                     {.decimal = fmax(peak * scales[gauge->scale].factor, mean)},
                                     {.text = scales[gauge->scale].unit},
                                     {.decimal = total},
                                     {.text = scales[gauge->scale].total_unit},
                                     {.text = g_strchomp(amount)}});
}

struct error *view_system(const struct query *query, const struct view_options *options)
{
    static const struct column columns[] = {
        {"counter", NULL, COLUMN_TEXT},    {"description", "Counter", COLUMN_TEXT},
        {"mean", "Mean", COLUMN_MEASURE},  {"peak", "Peak", COLUMN_MEASURE},
        {"unit", "Unit", COLUMN_TEXT},     {"total", NULL, COLUMN_DECIMAL},
        {"total_unit", NULL, COLUMN_TEXT}, {NULL, "Total", COLUMN_TEXT},
    };
    struct steps window = steps_of(query, 1);
    AUTO_FREE struct machine_step *machine = machine_over(query, &window);
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    for (const struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++) {
        if (machine->counters[gauge->counter].covered_s > 0)
            add_system_row(&table, gauge, &machine->counters[gauge->counter]);
    }
    bool several = has_several_hosts(query);
    other_list others = {0};
    machine_others(query, &window, &others);
    size_t most = options->limit ?: options->format == FORMAT_TEXT ? TEXT_OTHERS : SIZE_MAX;
    for (size_t i = 0; i < MIN(others.count, most); i++) {
        const struct other_process *other = &others.items[i];
        g_autofree char *description =
            g_strdup_printf("%s (pid %u%s%s)", other->name, other->pid, several ? " on " : "",
                            several ? other->host : "");
        add_system_row(&table, &(struct gauge){0, OF_A_CPU, "other_process", description, NULL},
                       &other->cpu);
    }
    VEC_DEINIT(&others);
    table_end(&table);
    return NULL;
}

static struct error *spread_metric(const struct query *query, const char *metric,
                                   const struct steps *steps, double *seconds)
{
    struct filter filter = *query->filter;
    filter.metric = metric;
    struct query narrowed = *query;
    narrowed.filter = &filter;
    return selection_spread(&narrowed, steps, seconds);
}

struct error *view_timeline(const struct query *query, const struct view_options *options)
{
    size_t most = options->limit ?: options->format == FORMAT_TEXT ? TEXT_STEPS : MOST_STEPS;
    struct steps steps = steps_of(query, MIN(most, MOST_STEPS)), window = steps_of(query, 1);
    AUTO_FREE double *cpu = xcalloc(steps.count, sizeof(double));
    AUTO_FREE double *wait = xcalloc(steps.count, sizeof(double));
    bool waits = query->profile->has_waits;
    TRY(spread_metric(query, "cpu", &steps, cpu));
    if (waits)
        TRY(spread_metric(query, "wait", &steps, wait));
    AUTO_FREE struct machine_step *machine = machine_over(query, &steps);
    AUTO_FREE struct machine_step *whole = machine_over(query, &window);

    enum {
        FIXED = 4
    };
    struct column columns[FIXED + COUNT_OF(gauges)] = {
        {"begin_s", "At s", COLUMN_MEASURE},
        {"end_s", NULL, COLUMN_DECIMAL},
        {"cpu_s", "CPU s", COLUMN_DECIMAL},
        {waits ? "wait_s" : NULL, waits ? "Wait s" : NULL, COLUMN_DECIMAL},
    };
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        g_ptr_array_add(keys, g_strconcat(gauges[i].key, scales[gauges[i].scale].suffix, NULL));
        if (whole->counters[gauges[i].counter].covered_s > 0)
            columns[FIXED + i] = (struct column){keys->pdata[i], gauges[i].title, COLUMN_MEASURE};
    }
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    for (size_t step = 0; step < steps.count; step++) {
        uint64_t begin_us = steps.begin_us + step * steps.step_us;
        struct cell cells[COUNT_OF(columns)] = {
            {.decimal = (double)begin_us / 1e6},
            {.decimal = (double)MIN(begin_us + steps.step_us, steps.end_us) / 1e6},
            {.decimal = cpu[step]},
            {.decimal = wait[step]},
        };
        for (size_t i = 0; i < COUNT_OF(gauges); i++)
            cells[FIXED + i].decimal =
                mean_of(&machine[step].counters[gauges[i].counter], gauges[i].scale);
        table_add(&table, cells);
    }
    table_end(&table);
    return NULL;
}
