/*
 * A machine that a test describes: a sysfs tree in a temporary directory, and a perf_event_open
 * that takes the place of the kernel's. Include it in one file of a program.
 */
#pragma once

#include "agentd/host/pmus.h"
#include "common/io.h"
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <errno.h>
#include <ftw.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define DEVICES "sys/bus/event_source/devices/"
#define machine_test(function) cmocka_unit_test_setup_teardown(function, machine_up, machine_down)

struct opened {
    struct perf_event_attr attr;
    int tid, cpu;
    int ring; /* what it was redirected into, or 0 */
};

static struct machine {
    char root[32];
    struct pmus pmus;
    int (*refusal)(const struct opened *event);         /* an errno, or 0 */
    uint64_t (*running_ns)(const struct opened *event); /* its count is the same; by default 1000 */
    VEC(struct opened) opened;                          /* an event's id is its index plus 1 */
} machine;

long syscall(long number, ...)
{
    va_list arguments;
    va_start(arguments, number);
    void *first = va_arg(arguments, void *);
    long second = va_arg(arguments, long), third = va_arg(arguments, long);
    long fourth = va_arg(arguments, long);
    va_end(arguments);
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    if (number != SYS_perf_event_open)
        return real(number, first, second, third, fourth);
    struct opened event = {
        .attr = *(struct perf_event_attr *)first, .tid = (int)second, .cpu = (int)third};
    errno = machine.refusal ? machine.refusal(&event) : 0;
    if (errno)
        return -1;
    VEC_PUSH(&machine.opened, event);
    uint64_t running = machine.running_ns ? machine.running_ns(&event) : 1000;
    uint64_t id = machine.opened.count;
    uint64_t readings[] = {running, running, id, running, running, id, running, running, id};
    int fd = memfd_create("event", 0);
    assert_true(pwrite(fd, readings, sizeof(readings), 0) > 0);
    return fd;
}

int ioctl(int fd, unsigned long request, ...)
{
    assert_int_equal(request, PERF_EVENT_IOC_SET_OUTPUT);
    uint64_t values[3];
    assert_true(read_all_at(fd, values, sizeof(values), 0));
    va_list arguments;
    va_start(arguments, request);
    machine.opened.items[values[2] - 1].ring = va_arg(arguments, int);
    va_end(arguments);
    return 0;
}

static inline void machine_put(const char *folder, const char *name, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s/%s", machine.root, folder, name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_true(fprintf(file, "%s\n", text) > 0 && fclose(file) == 0);
    pmus_read(&machine.pmus, machine.root);
}

static inline void machine_put_x86_pmu(const char *folder, const char *type)
{
    machine_put(folder, "type", type);
    machine_put(folder, "format/event", "config:0-7,32-35");
    machine_put(folder, "format/umask", "config:8-15");
    machine_put(folder, "format/inv", "config:23");
    machine_put(folder, "format/ldlat", "config1:0-15");
}

enum {
    BIG_TYPE = 4,
    SMALL_TYPE = 10,
    FIRST_SMALL_CPU = 128
};

/* As a recent Intel processor, with CPUs 0 to 255. */
static inline void machine_put_hybrid(void)
{
    machine_put_x86_pmu(DEVICES "cpu_core", "4");
    machine_put(DEVICES "cpu_core", "cpus", "0-127");
    machine_put(DEVICES "cpu_core", "events/slots", "event=0x00,umask=0x4");
    machine_put(DEVICES "cpu_core", "events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
    machine_put(DEVICES "cpu_core", "events/mem-loads-aux", "event=0x03,umask=0x82");
    machine_put_x86_pmu(DEVICES "cpu_atom", "10");
    machine_put(DEVICES "cpu_atom", "cpus", "128-255");
    machine_put(DEVICES "cpu_atom", "events/mem-loads", "event=0xd0,umask=0x5,ldlat=3");
}

/* The PMU that an event asks for, or 0. */
static inline uint32_t pmu_of(const struct perf_event_attr *attr)
{
    if (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE)
        return (uint32_t)(attr->config >> PERF_PMU_TYPE_SHIFT);
    return attr->type == PERF_TYPE_SOFTWARE ? 0 : attr->type;
}

static inline int refuse_the_wrong_pmu(const struct opened *event)
{
    uint32_t own = event->cpu < FIRST_SMALL_CPU ? BIG_TYPE : SMALL_TYPE;
    bool anywhere = event->cpu < 0 || event->attr.type == PERF_TYPE_SOFTWARE;
    return anywhere || pmu_of(&event->attr) == own ? 0 : ENOENT;
}

static inline int machine_up(void **state)
{
    machine = (struct machine){.root = "/tmp/sonde-unit-XXXXXX"};
    assert_non_null(mkdtemp(machine.root));
    machine_put(DEVICES "software", "type", "1");
    return 0;
}

static inline int machine_remove(const char *path, const struct stat *status, int type,
                                 struct FTW *place)
{
    return remove(path);
}

static inline int machine_down(void **state)
{
    VEC_DEINIT(&machine.opened);
    return nftw(machine.root, machine_remove, 8, FTW_DEPTH | FTW_PHYS);
}
