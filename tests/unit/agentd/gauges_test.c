#include "agentd/host/gauges.h"
#include "tests/unit/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static char root[] = "/tmp/sonde-gauges-XXXXXX";

static void put(const char *path, const char *text)
{
    AUTO_FREE char *whole = xasprintf("%s%s", root, path);
    for (char *slash = whole; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(whole, 0700);
    }
    FILE *file = fopen(whole, "w");
    fputs(text, file);
    fclose(file);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *where)
{
    return remove(path);
}

static void reads_a_machine_with_volumes_bonds_and_nested_cgroups(void **state)
{
    assert_non_null(mkdtemp(root));
    put("/proc/stat", "cpu  10 5 20 30 4 1 2 7 0 0\ncpu0 9 9 9\nctxt 77\nprocs_running 3\n");
    put("/proc/meminfo", "SwapCached: 1 kB\nCached:  50 kB\nSwapTotal: 90 kB\nSwapFree: 60 kB\n");
    put("/proc/pressure/io", "some avg10=1.50 avg60=2.25 avg300=0.00 total=4242\nfull total=1\n");
    put("/proc/diskstats", " 8 0 sda 10 0 200 0 5 0 80 0\n 8 1 sda1 10 0 200 0 5 0 80 0\n"
                           "253 0 dm-0 10 0 200 0 5 0 80 0\n");
    put("/sys/block/sda/device", "");
    put("/proc/net/dev", "Inter-| Receive\n face |bytes\n    lo: 1024 1 0 0 0 0 0 0 1024 1\n"
                         "  eth0:2048 1 0 0 0 0 0 0 4096 1\n bond0: 2048 1 0 0 0 0 0 0 4096 1\n");
    put("/sys/class/net/eth0/device", "");
    put("/proc/9/cgroup", "5:cpuset:/other\n0::/pod/box\n");
    put("/sys/fs/cgroup/pod/box/cpu.stat", "usage_usec 9\nthrottled_usec 100\n");
    put("/sys/fs/cgroup/pod/cpu.stat", "usage_usec 9\nthrottled_usec 20\n");
    put("/sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq", "2400000\n");

    struct gauges *gauges = gauges_open(root, 9);
    struct counters counters = {0};
    gauges_read(gauges, &counters);
    gauges_close(gauges);
    nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);

    static const uint64_t expected[][2] = {
        {COUNTER(CPU_USER), 150000}, {COUNTER(CPU_INTERRUPTS), 30000}, {COUNTER(CPU_STEAL), 70000},
        {COUNTER(SWITCHES), 77},     {COUNTER(RUN_QUEUE), 2},          {COUNTER(PAGE_CACHE), 50},
        {COUNTER(SWAP_USED), 30},    {COUNTER(PRESSURE_IO), 4242},     {COUNTER(DISK_REQUESTS), 15},
        {COUNTER(DISK_READ), 100},   {COUNTER(DISK_WRITTEN), 40},      {COUNTER(LOOPBACK), 1},
        {COUNTER(NETWORK_IN), 2},    {COUNTER(NETWORK_OUT), 4},        {COUNTER(THROTTLED), 120},
        {COUNTER(CPU_MHZ), 2400},
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(counters.value[expected[i][0]], expected[i][1]);
    assert_false(counters_have(&counters, COUNTER(PRESSURE_CPU)));
    assert_false(counters_have(&counters, COUNTER(MEMORY_AVAILABLE)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_machine_with_volumes_bonds_and_nested_cgroups)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
