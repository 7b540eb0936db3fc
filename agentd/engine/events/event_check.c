#include "agentd/engine/events/event_check.h"

#include "agentd/arch/arch.h"
#include "agentd/host/facts.h"

#include <errno.h>

/* Some PMUs insist on these, and others refuse them. */
enum {
    EXCLUDE_GUEST = 1,
    EXCLUDE_HYPERVISOR = 2,
    EXCLUDE_ALL = 3,
};

bool event_open(const struct named_event *event, const struct event_code *code,
                const struct perf_event_attr *base, struct perf_place place, int fds[2])
{
    struct perf_event_attr attr = *base;
    attr.type = code->type;
    attr.exclude_user = event->kernel && !event->user;
    attr.exclude_kernel = event->user_only;
    attr.exclude_guest = !!(event->exclusions & EXCLUDE_GUEST);
    attr.exclude_hv = !!(event->exclusions & EXCLUDE_HYPERVISOR);
    fds[0] = fds[1] = -1;
    if (code->leader) {
        struct perf_event_attr leader = attr;
        leader.config = code->leader;
        leader.sample_period = leader.freq = 0;
        if ((fds[1] = perf_open_at(&leader, place, -1)) < 0)
            return false;
    }
    attr.config = code->config[0];
    attr.config1 = code->config[1];
    attr.config2 = code->config[2];
    if (attr.sample_period)
        attr.precise_ip = event->precise & MOST_PRECISE;
    if (attr.sample_period && event->loads)
        attr.sample_type |= PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;
    fds[0] = perf_open_at(&attr, place, fds[1]);
    if (fds[0] < 0)
        close_fd(&fds[1]);
    return fds[0] >= 0;
}

static bool opens(const struct named_event *event, const struct event_code *code,
                  enum event_use use)
{
    struct perf_event_attr attr = {.size = sizeof(attr), .disabled = 1};
    if (use == USE_SAMPLING) {
        attr.sample_period = event->least_period;
        attr.sample_type = PERF_SAMPLE_REGS_USER;
        attr.sample_regs_user = arch_native()->perf_mask;
    }
    struct perf_place place = {.subject = code->shared ? -1 : 0, .cpu = -1};
    for (int cpu = 0; place.cpu < 0 && cpu < CPU_SETSIZE; cpu++)
        place.cpu = CPU_ISSET((size_t)cpu, &code->cpus) ? cpu : -1;
    int fds[2];
    bool opened = event_open(event, code, &attr, place, fds);
    close_fd(&fds[0]);
    close_fd(&fds[1]);
    return opened;
}

static bool opens_generic(const struct named_event *event, struct event_code *code,
                          enum event_use use)
{
    if (opens(event, code, use))
        return true;
    bool names_pmu = (code->type == PERF_TYPE_HARDWARE || code->type == PERF_TYPE_HW_CACHE) &&
                     code->config[0] > PERF_HW_EVENT_MASK;
    if (!names_pmu)
        return false;
    /* Older kernels take no PMU in the config, and choose it by the CPU. */
    struct event_code plain = *code;
    plain.config[0] &= PERF_HW_EVENT_MASK;
    if (!opens(event, &plain, use))
        return false;
    *code = plain;
    return true;
}

/* Keeps the codes that open as the event stands, unless none does. */
static bool keep_working(struct named_event *event, enum event_use use)
{
    size_t kept = 0;
    for (size_t i = 0; i < event->code_count; i++) {
        if (opens_generic(event, &event->codes[i], use))
            event->codes[kept++] = event->codes[i];
    }
    event->code_count = kept ?: event->code_count;
    return kept;
}

/* On failure errno is that of the most modest attempt. */
static bool settle(struct named_event *event, enum event_use use)
{
    unsigned least = event->best_precision ? event->loads : event->precise;
    for (unsigned precise = event->precise + 1; precise-- > least;) {
        event->precise = precise;
        for (unsigned exclusions = EXCLUDE_ALL + 1; exclusions-- > 0;) {
            event->exclusions = exclusions;
            if (keep_working(event, use))
                return true;
        }
    }
    return false;
}

static bool is_denial(int code)
{
    return code == EACCES || code == EPERM;
}

static bool plainly_opens(uint32_t type, uint64_t config)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr), .type = type, .config = config, .disabled = 1, .exclude_kernel = 1};
    AUTO_CLOSE int fd = perf_open(&attr, 0, -1);
    return fd >= 0;
}

struct error *event_explain_none(void)
{
    (void)plainly_opens(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
    return perf_explain_refusal(PERF_TYPE_SOFTWARE);
}

static struct error *explain(const struct named_event *tried, enum event_use use, int code)
{
    if (!plainly_opens(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK))
        return perf_explain_refusal(PERF_TYPE_SOFTWARE);
    if (is_denial(code))
        return error_new("it needs privileges while kernel.perf_event_paranoid is %ld; add --sudo",
                         procfs_number(PARANOID_PATH, 0));
    struct named_event event = *tried;
    if (event.precise && event_uses_pmu(&event)) {
        event.precise = event.loads = event.best_precision = false;
        if (settle(&event, use))
            return error_new("this PMU cannot sample it %s",
                             tried->loads ? "precisely" : "that precisely; use fewer p, or :P");
    }
    if (use == USE_SAMPLING && settle(&event, USE_COUNTING))
        return error_new("it can be counted but not sampled; use `sonde stat`");
    if (!event_uses_pmu(&event))
        return error_new("this kernel does not have it");
    if (event.codes[0].type >= PERF_TYPE_MAX)
        return error_new("its PMU refuses it (%s); check its fields and modifiers", strerror(code));
    if (plainly_opens(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES))
        return error_new("this processor's PMU does not have it");
    struct error *error = error_new("this machine has no PMU (a virtual machine's host must pass "
                                    "it through); software events such as page-faults work");
    error->code = ENODEV;
    return error;
}

struct error *event_check(struct named_event *event, enum event_use use)
{
    if (event->codes[0].shared && use != USE_COUNTING_ALL)
        return error_new("it belongs to no thread; use `sonde stat -a`");
    event->user_only = event->user && !event->kernel;
    if (event->user_only && event->kernel_only)
        return error_new("it happens only in the kernel; leave out :u");
    struct named_event asked = *event;
    if (settle(event, use))
        return NULL;
    int code = errno;
    if (is_denial(code) && !event->kernel && !event->kernel_only && !event->user_only) {
        *event = asked;
        event->user_only = true;
        if (settle(event, use))
            return NULL;
        /* A PMU that cannot tell the modes apart refuses this, so the first answer stands. */
        code = errno == EINVAL && event->codes[0].type >= PERF_TYPE_MAX ? code : errno;
    }
    return explain(event, use, code);
}
