#include "agentd/engine/perf/perf_probe.h"

#include "agentd/arch/arch.h"
#include "agentd/engine/events/event_check.h"
#include "agentd/engine/perf/ring.h"
#include "agentd/host/facts.h"
#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define PROBE_PERIOD 100000 /* cycles or nanoseconds */
#define PROBE_SHORTEST_NS (NS_PER_MS / 5)
#define PROBE_LONGEST_NS (30 * NS_PER_MS)

int perf_open_at(const struct perf_event_attr *attr, struct perf_place place, int leader)
{
    /* The kernel writes its own size back when it finds ours too large. */
    struct perf_event_attr copy = *attr;
    int fd =
        (int)syscall(SYS_perf_event_open, &copy, place.subject, place.cpu, leader, place.flags);
    if (fd >= 0)
        fcntl(fd, F_SETFD, FD_CLOEXEC); /* RHEL 6 refuses the flag for this */
    return fd;
}

int perf_open(const struct perf_event_attr *attr, uint32_t tid, int cpu)
{
    return perf_open_at(attr, (struct perf_place){(int)tid, cpu, 0}, -1);
}

struct perf_place perf_place_wide(int cgroup, int cpu)
{
    return (struct perf_place){cgroup, cpu, cgroup < 0 ? 0 : PERF_FLAG_PID_CGROUP};
}

enum optional {
    OPTIONAL_CLOCK = 1,
    OPTIONAL_EXEC_FLAG = 2,
    OPTIONAL_EXCLUDE_GUEST = 4,
    OPTIONAL_ALL = 7,
};

static struct perf_event_attr make_attr(uint32_t type, uint64_t config, bool kernel,
                                        unsigned extras)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = type,
        .config = config,
        .sample_period = PROBE_PERIOD,
        .sample_type = RING_SAMPLE_ID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |
                       (kernel ? PERF_SAMPLE_CALLCHAIN : 0),
        .sample_regs_user = arch_native()->perf_mask,
        .sample_stack_user = 8,
        .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_ID,
        .exclude_kernel = !kernel,
        .exclude_hv = 1,
        .exclude_callchain_user = 1,
        .exclude_guest = !!(extras & OPTIONAL_EXCLUDE_GUEST),
        .sample_id_all = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = !!(extras & OPTIONAL_EXEC_FLAG),
        .task = 1,
        .use_clockid = !!(extras & OPTIONAL_CLOCK),
        .clockid = extras & OPTIONAL_CLOCK ? CLOCK_MONOTONIC : 0,
    };
}

/* Takes the most that opens. On failure errno is that of the most modest attempt. */
static int open_best(uint32_t type, uint64_t config, int cpu, struct perf_event_attr *attr)
{
    for (int kernel = 1; kernel >= 0; kernel--) {
        for (unsigned extras = OPTIONAL_ALL + 1; extras-- > 0;) {
            *attr = make_attr(type, config, kernel, extras);
            int fd = perf_open(attr, 0, cpu);
            if (fd >= 0)
                return fd;
            if (errno != EINVAL && errno != E2BIG && errno != EOPNOTSUPP)
                break;
        }
    }
    return -1;
}

struct error *perf_explain_refusal(uint32_t type)
{
    int code = errno;
    long paranoid = procfs_number(PARANOID_PATH, 0);
    if (code == EACCES && paranoid > 2)
        return error_new("kernel.perf_event_paranoid is %ld, which refuses ordinary users; use "
                         "--sudo, or run `sudo sysctl kernel.perf_event_paranoid=2` there",
                         paranoid);
    if (code == ENOSYS && access(PARANOID_PATH, F_OK) != 0)
        return error_new("this kernel was built without perf events");
    if (code == EPERM || code == ENOSYS)
        return error_new("a seccomp filter refuses perf_event_open (%s); in a container, start it "
                         "with --cap-add PERFMON or --cap-add SYS_ADMIN",
                         strerror(code));
    if (code == EACCES)
        return error_new("a security module such as SELinux refuses perf_event_open; see the audit "
                         "log there");
    if (type == PERF_TYPE_HARDWARE && (code == ENOENT || code == ENODEV || code == EOPNOTSUPP))
        return error_new("this machine has no PMU that can sample");
    errno = code;
    return error_errno("perf_event_open failed");
}

static void note_sample(void *context, struct ring_record *record)
{
    if (record->header.type == PERF_RECORD_SAMPLE)
        *(uint64_t *)context = record->id.time;
}

/* Spins until a sample arrives, and returns its time, or 0. */
static uint64_t await_sample(struct ring *ring, uint64_t *seen_at)
{
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID), spent = 0, time = 0;
    while (spent < (time ? PROBE_SHORTEST_NS : PROBE_LONGEST_NS)) {
        for (volatile int i = 0; i < 20000; i++)
            continue;
        uint64_t latest = 0;
        rings_merge(ring, 1, note_sample, &latest);
        if (latest) {
            time = latest;
            *seen_at = now_ns();
        }
        spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
    }
    return time;
}

static struct error *probe_on(int cpu, uint32_t type, uint64_t config, struct perf_source *source)
{
    AUTO_CLOSE int fd = open_best(type, config, cpu, &source->attr);
    if (fd < 0)
        return perf_explain_refusal(type);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return error_advise(error_errno("cannot lock memory for perf events"),
                            "end this user's other profilers there, or raise `ulimit -l`");

    struct ring ring = {.control = (void *)memory, .data = memory + page, .size = page};
    uint64_t seen_at = 0, sampled_at = await_sample(&ring, &seen_at);
    struct {
        uint64_t count, running_ns, id;
    } totals = {0};
    bool counted = read(fd, &totals, sizeof(totals)) > 0 && totals.count && totals.running_ns;
    munmap(memory, 2 * page);
    if (!sampled_at || !counted)
        return error_new("the %s opens but never fires",
                         type == PERF_TYPE_HARDWARE ? "cycle counter" : "cpu-clock event");
    if (type == PERF_TYPE_HARDWARE)
        source->per_second = (uint64_t)((double)totals.count * 1e9 / (double)totals.running_ns);
    if (!source->attr.use_clockid)
        source->clock_offset = seen_at - sampled_at;
    return NULL;
}

/* An event belongs to one kind of core, and would never fire if the probe ran on another. */
static struct error *probe_hybrid(const struct pmus *pmus, uint64_t config,
                                  struct perf_source *source)
{
    struct named_event *event = &source->by_core;
    event->least_period = PROBE_PERIOD;
    event_set_generic(pmus, PERF_TYPE_HARDWARE, config, event);
    TRY(event_check(event, USE_SAMPLING));
    cpu_set_t before, here;
    int cpu = sched_getcpu();
    const struct event_code *code = event_code_on(event, cpu);
    if (event->code_count < pmus->core_count || !code ||
        sched_getaffinity(0, sizeof(before), &before) < 0)
        return error_new("not every kind of core has a cycle counter that can sample");
    CPU_ZERO(&here);
    CPU_SET((size_t)cpu, &here);
    sched_setaffinity(0, sizeof(here), &here);
    struct error *error = probe_on(cpu, code->type, code->config[0], source);
    sched_setaffinity(0, sizeof(before), &before);
    return error;
}

struct error *perf_probe(uint32_t type, uint64_t config, struct perf_source *source)
{
    *source = (struct perf_source){.per_second = NS_PER_S};
    struct pmus pmus = {0};
    if (type == PERF_TYPE_HARDWARE)
        pmus_read(&pmus, "");
    return pmus.core_count > 1 ? probe_hybrid(&pmus, config, source)
                               : probe_on(-1, type, config, source);
}

struct perf_event_attr perf_attr_for_switches(const struct perf_event_attr *beside)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK, /* a dummy event would add a PMU to every switch */
        .sample_type = RING_SAMPLE_ID,
        .sample_id_all = 1,
        .context_switch = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .disabled = beside->disabled,
        .enable_on_exec = beside->enable_on_exec,
        .inherit = beside->inherit,
        .use_clockid = beside->use_clockid,
        .clockid = beside->clockid,
    };
}

bool perf_has_switches(const struct perf_source *source)
{
    struct perf_event_attr attr = perf_attr_for_switches(&source->attr);
    attr.disabled = 1;
    AUTO_CLOSE int fd = attr.use_clockid ? perf_open(&attr, 0, -1) : -1;
    return fd >= 0;
}
