#include "agentd/host/gauges.h"

#include "common/map.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#define LARGEST_FILE (4 * MIB)
#define MOST_CLOCKS 8

enum unit {
    AS_IS,
    TICKS, /* to microseconds */
    NANOS, /* to microseconds */
    PAGES, /* to KiB */
    BYTES, /* to KiB */
    NEGATED,
};

/* The number that comes `skip` numbers after a line's key. A list ends with a NULL key. */
struct field {
    const char *key;
    unsigned skip;
    enum unit unit;
    Pb__Counter counter;
};

static const struct field stat_fields[] = {
    {"cpu ", 0, TICKS, COUNTER(CPU_USER)},
    {"cpu ", 1, TICKS, COUNTER(CPU_USER)},
    {"cpu ", 2, TICKS, COUNTER(CPU_SYSTEM)},
    {"cpu ", 3, TICKS, COUNTER(CPU_IDLE)},
    {"cpu ", 4, TICKS, COUNTER(CPU_IOWAIT)},
    {"cpu ", 5, TICKS, COUNTER(CPU_INTERRUPTS)},
    {"cpu ", 6, TICKS, COUNTER(CPU_INTERRUPTS)},
    {"cpu ", 7, TICKS, COUNTER(CPU_STEAL)},
    {"ctxt ", 0, AS_IS, COUNTER(SWITCHES)},
    {"processes ", 0, AS_IS, COUNTER(FORKS)},
    {"procs_running ", 0, AS_IS, COUNTER(RUN_QUEUE)},
    {"procs_blocked ", 0, AS_IS, COUNTER(BLOCKED_ON_IO)},
    {0},
};

static const struct field memory_fields[] = {
    {"MemAvailable:", 0, AS_IS, COUNTER(MEMORY_AVAILABLE)},
    {"Cached:", 0, AS_IS, COUNTER(PAGE_CACHE)},
    {"Dirty:", 0, AS_IS, COUNTER(DIRTY)},
    {"SwapTotal:", 0, AS_IS, COUNTER(SWAP_USED)},
    {"SwapFree:", 0, NEGATED, COUNTER(SWAP_USED)},
    {"AnonHugePages:", 0, AS_IS, COUNTER(HUGE_PAGES)},
    {0},
};

static const struct field paging_fields[] = {
    {"pgfault ", 0, AS_IS, COUNTER(FAULTS)},
    {"pgmajfault ", 0, AS_IS, COUNTER(MAJOR_FAULTS)},
    {"pswpin ", 0, PAGES, COUNTER(SWAP_IN)},
    {"pswpout ", 0, PAGES, COUNTER(SWAP_OUT)},
    {"oom_kill ", 0, AS_IS, COUNTER(OOM_KILLS)},
    {"numa_local ", 0, AS_IS, COUNTER(NUMA_LOCAL)},
    {"numa_other ", 0, AS_IS, COUNTER(NUMA_REMOTE)},
    {"numa_pages_migrated ", 0, AS_IS, COUNTER(NUMA_MIGRATIONS)},
    {"thp_fault_alloc ", 0, AS_IS, COUNTER(HUGE_FAULTS)},
    {"thp_fault_fallback ", 0, AS_IS, COUNTER(HUGE_FALLBACKS)},
    {"compact_stall ", 0, AS_IS, COUNTER(COMPACTION_STALLS)},
    {0},
};

static const struct field cgroup_fields[] = {
    {"throttled_usec ", 0, AS_IS, COUNTER(THROTTLED)},
    {"throttled_time ", 0, NANOS, COUNTER(THROTTLED)},
    {0},
};

static const struct field io_fields[] = {
    {"rchar:", 0, BYTES, COUNTER(PROGRAM_READ)},
    {"wchar:", 0, BYTES, COUNTER(PROGRAM_WRITTEN)},
    {"read_bytes:", 0, BYTES, COUNTER(PROGRAM_DISK_READ)},
    {"write_bytes:", 0, BYTES, COUNTER(PROGRAM_DISK_WRITTEN)},
    {0},
};

/* "some avg10=0.00 avg60=0.00 avg300=0.00 total=0" has nine numbers before the one wanted. */
static const struct field pressure_fields[][2] = {
    {{"some ", 9, AS_IS, COUNTER(PRESSURE_CPU)}},
    {{"some ", 9, AS_IS, COUNTER(PRESSURE_MEMORY)}},
    {{"some ", 9, AS_IS, COUNTER(PRESSURE_IO)}},
};

static const struct field clock_fields[] = {{"", 0, NANOS, COUNTER(CPU_MHZ)}, {0}}; /* from kHz */

struct source {
    int fd;
    const struct field *fields;
};

struct gauges {
    char *root;
    VEC(struct source) sources;
    size_t clocks;
    int disks, links;
    struct map hardware; /* a hash of a device's place in /sys, to 1 plus whether it is hardware */
    VEC(char) text;
};

static uint64_t nth_number(const char *text, unsigned skip)
{
    for (char *at = (char *)text;; skip--) {
        at += strcspn(at, "0123456789\n");
        uint64_t number = *at == '\n' ? 0 : strtoull(at, &at, 10);
        if (!skip)
            return number;
    }
}

static uint64_t convert(uint64_t number, enum unit unit)
{
    switch (unit) {
    case TICKS:
        return number * (uint64_t)(1000000 / sysconf(_SC_CLK_TCK));
    case NANOS:
        return number / 1000;
    case PAGES:
        return number * ((uint64_t)sysconf(_SC_PAGESIZE) / KIB);
    case BYTES:
        return number / KIB;
    case NEGATED:
        return -number;
    default:
        return number;
    }
}

static void add_fields(const char *text, const struct field *field, struct counters *counters)
{
    for (; field->key; field++) {
        const char *line = procfs_field(text, field->key);
        if (line && *line)
            counters_add(counters, field->counter,
                         convert(nth_number(line, field->skip), field->unit));
    }
}

static char *read_whole(struct gauges *gauges, int fd)
{
    size_t size = 0;
    for (ssize_t got = 1; got > 0 && size < LARGEST_FILE; size += (size_t)MAX(got, 0)) {
        VEC_RESERVE(&gauges->text, size + 16 * KIB);
        got = pread(fd, gauges->text.items + size, gauges->text.capacity - size - 1, (off_t)size);
    }
    gauges->text.items[size] = '\0';
    return gauges->text.items;
}

static int open_under(const struct gauges *gauges, const char *path)
{
    AUTO_FREE char *whole = xasprintf("%s%s", gauges->root, path);
    return open(whole, O_RDONLY | O_CLOEXEC);
}

/* A file is kept only if it has something to offer. */
static bool add_source(struct gauges *gauges, const char *path, const struct field *fields)
{
    AUTO_CLOSE int fd = open_under(gauges, path);
    struct counters trial = {0};
    if (fields == cgroup_fields)
        add_fields(read_whole(gauges, fd), fields, &trial);
    if (fd < 0 || (fields == cgroup_fields && !trial.present))
        return false;
    VEC_PUSH(&gauges->sources, (struct source){take_fd(&fd), fields});
    return true;
}

/* A limit on any cgroup above the process throttles it too. */
static void add_cgroups(struct gauges *gauges, uint32_t pid)
{
    char text[4096];
    procfs_read(text, sizeof(text), "%s/proc/%u/cgroup", gauges->root, pid);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        AUTO_FREE char *controllers = xasprintf(",%s,", line ? strsep(&line, ":") : "");
        const char *mount = strcmp(controllers, ",,") == 0 ? ""
                            : strstr(controllers, ",cpu,") ? "/cpu"
                                                           : NULL;
        if (!line || !mount)
            continue;
        for (char *end = line + strlen(line) * (strcmp(line, "/") != 0); end;
             end = strrchr(line, '/')) {
            *end = '\0';
            AUTO_FREE char *path = xasprintf("/sys/fs/cgroup%s%s/cpu.stat", mount, line);
            add_source(gauges, path, cgroup_fields);
        }
    }
}

static void add_clocks(struct gauges *gauges)
{
    size_t cpus = (size_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    for (size_t cpu = 0; cpu < cpus; cpu += howmany(cpus, MOST_CLOCKS)) {
        AUTO_FREE char *path =
            xasprintf("/sys/devices/system/cpu/cpu%zu/cpufreq/scaling_cur_freq", cpu);
        gauges->clocks += add_source(gauges, path, clock_fields);
    }
}

struct gauges *gauges_open(const char *root, uint32_t pid)
{
    struct gauges *gauges = NEW(struct gauges);
    gauges->root = xstrdup(root);
    add_source(gauges, "/proc/stat", stat_fields);
    add_source(gauges, "/proc/meminfo", memory_fields);
    add_source(gauges, "/proc/vmstat", paging_fields);
    add_source(gauges, "/proc/pressure/cpu", pressure_fields[0]);
    add_source(gauges, "/proc/pressure/memory", pressure_fields[1]);
    add_source(gauges, "/proc/pressure/io", pressure_fields[2]);
    add_cgroups(gauges, pid);
    add_clocks(gauges);
    gauges->disks = open_under(gauges, "/proc/diskstats");
    gauges->links = open_under(gauges, "/proc/net/dev");
    return gauges;
}

void gauges_close(struct gauges *gauges)
{
    VEC_FOREACH(source, &gauges->sources)
        close(source->fd);
    close_fd(&gauges->disks);
    close_fd(&gauges->links);
    VEC_DEINIT(&gauges->sources);
    VEC_DEINIT(&gauges->text);
    map_deinit(&gauges->hardware);
    free(gauges->root);
    free(gauges);
}

/* Partitions, volumes, bonds and bridges repeat the traffic of the hardware beneath them. */
static bool is_hardware(struct gauges *gauges, const char *class, const char *name)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof(path), "%s/sys/%s/%s/device", gauges->root, class, name);
    if (gauges->hardware.count > 65536) /* containers' links come and go */
        map_deinit(&gauges->hardware);
    struct map_slot *known =
        map_put(&gauges->hardware, crc32_z(0, (const uint8_t *)path, (size_t)length));
    if (!known->number)
        known->number = 1 + (access(path, F_OK) == 0);
    return known->number > 1;
}

static void add_disks(struct gauges *gauges, struct counters *counters)
{
    for (char *rest = read_whole(gauges, gauges->disks), *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " 0123456789");
        const char *name = strsep(&line, " ");
        if (!line || !is_hardware(gauges, "block", name))
            continue;
        counters_add(counters, COUNTER(DISK_REQUESTS), nth_number(line, 0) + nth_number(line, 4));
        counters_add(counters, COUNTER(DISK_READ), nth_number(line, 2) / 2);
        counters_add(counters, COUNTER(DISK_WRITTEN), nth_number(line, 6) / 2);
    }
}

static void add_links(struct gauges *gauges, struct counters *counters)
{
    struct counters virtual = {0};
    for (char *rest = read_whole(gauges, gauges->links), *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " ");
        const char *name = strsep(&line, ":");
        if (line && strcmp(name, "lo") == 0) {
            counters_add(counters, COUNTER(LOOPBACK), nth_number(line, 0) / KIB);
        } else if (line) {
            struct counters *sum = is_hardware(gauges, "class/net", name) ? counters : &virtual;
            counters_add(sum, COUNTER(NETWORK_IN), nth_number(line, 0) / KIB);
            counters_add(sum, COUNTER(NETWORK_OUT), nth_number(line, 8) / KIB);
        }
    }
    if (virtual.present && !counters_have(counters, COUNTER(NETWORK_IN))) { /* a container */
        counters_add(counters, COUNTER(NETWORK_IN), virtual.value[COUNTER(NETWORK_IN)]);
        counters_add(counters, COUNTER(NETWORK_OUT), virtual.value[COUNTER(NETWORK_OUT)]);
    }
}

void gauges_read(struct gauges *gauges, struct counters *counters)
{
    VEC_FOREACH(source, &gauges->sources)
        add_fields(read_whole(gauges, source->fd), source->fields, counters);
    add_disks(gauges, counters);
    add_links(gauges, counters);
    counters->value[COUNTER(CPU_MHZ)] /= MAX(gauges->clocks, 1);
    counters->value[COUNTER(RUN_QUEUE)] -= counters->value[COUNTER(RUN_QUEUE)] > 0; /* the reader */
}

void gauges_read_process(uint32_t pid, struct counters *counters)
{
    char text[512];
    procfs_read(text, sizeof(text), "/proc/%u/statm", pid);
    if (nth_number(text, 1))
        counters_add(counters, COUNTER(PROGRAM_RESIDENT), convert(nth_number(text, 1), PAGES));
    procfs_read(text, sizeof(text), "/proc/%u/io", pid);
    add_fields(text, io_fields, counters);
}
