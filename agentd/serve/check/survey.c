#include "agentd/serve/check/survey.h"

#include "agentd/engine/look.h"
#include "agentd/engine/perf/perf_attach.h"
#include "agentd/engine/ptrace/proc_maps.h"
#include "agentd/engine/ptrace/ptrace_probe.h"
#include "agentd/host/access.h"
#include "agentd/host/facts.h"
#include "agentd/host/kallsyms.h"
#include "agentd/serve/check/remedies.h"
#include "common/wire.h"

#include <errno.h>
#include <sys/resource.h>

/* The highest kernel.perf_event_paranoid at which an ordinary user gets each. */
enum {
    PARANOID_SYSTEM = 0,
    PARANOID_KERNEL = 1,
    PARANOID_USER = 2,
};

#define ANY_TRACEPOINT "sched:sched_switch"

struct surveyor {
    Pb__Survey *survey;
    const Pb__Host *host;
    struct pmus pmus;
    Pb__Subject subject;
    const Pb__Ability *pmu, *clock, *ptrace; /* the engines */
    struct perf_source source;               /* cpu-clock's */
    int refusal;                             /* the errno with which that does not open, or 0 */
};

#define APPEND(message, field, item)                                                               \
    ((message)->field = xrealloc((message)->field, (message)->n_##field + 1, sizeof(void *)),      \
     (message)->field[(message)->n_##field++] = (item))

static bool works(const Pb__Ability *ability)
{
    return ability->extent != PB__EXTENT__EXTENT_NONE;
}

static bool is_full(const Pb__Ability *ability)
{
    return ability->extent == PB__EXTENT__EXTENT_FULL;
}

/* It works in full unless there is an obstacle, which this takes over. */
static Pb__Ability *judge(const char *name, struct error *obstacle, bool partly)
{
    Pb__Ability *ability = NEW(Pb__Ability);
    pb__ability__init(ability);
    ability->name = xstrdup(name);
    ability->extent = !obstacle ? PB__EXTENT__EXTENT_FULL
                      : partly  ? PB__EXTENT__EXTENT_PART
                                : PB__EXTENT__EXTENT_NONE;
    ability->reason = xstrdup(obstacle ? obstacle->message : "");
    error_destroy(obstacle);
    return ability;
}

/* For what cannot do better than that engine, which does not work. */
static Pb__Ability *judge_like(const char *name, const Pb__Ability *engine)
{
    Pb__Ability *ability = message_copy(&engine->base);
    free(ability->name);
    ability->name = xstrdup(name);
    return ability;
}

static Pb__Ability *judge_without_perf(const struct surveyor *surveyor, const char *name,
                                       int paranoid, bool by_ptrace)
{
    struct error *obstacle = error_new("%s", surveyor->clock->reason);
    Pb__Ability *ability = judge(
        name, by_ptrace ? error_wrap(obstacle, "by ptrace, at a lower rate") : obstacle, by_ptrace);
    remedy_perf(ability, surveyor->host, surveyor->refusal, paranoid);
    return ability;
}

/* Returns an errno, or 0. */
static int try_clock(const struct surveyor *surveyor, uint32_t tid)
{
    struct perf_event_attr attr = surveyor->source.attr;
    attr.disabled = 1;
    AUTO_CLOSE int fd = perf_open(&attr, tid, -1);
    return fd < 0 ? errno : 0;
}

static void try_engines(struct surveyor *surveyor)
{
    struct perf_source *source = &surveyor->source;
    Pb__Ability *engines[3];
    struct error *no_cycles = perf_probe(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, source);
    engines[1] =
        judge("cpu-clock", perf_probe(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, source), false);
    engines[2] = judge("ptrace", ptrace_probe(), false);
    surveyor->refusal = try_clock(surveyor, 0);
    if (surveyor->refusal && !surveyor->pmus.core_count) { /* permission would not help */
        error_destroy(no_cycles);
        no_cycles = error_new("this machine lists no PMU");
    }
    surveyor->pmu = engines[0] = judge("pmu", no_cycles, false);
    surveyor->clock = engines[1];
    surveyor->ptrace = engines[2];

    remedy_perf(engines[1], surveyor->host, surveyor->refusal, PARANOID_USER);
    if (surveyor->refusal && surveyor->pmus.core_count)
        remedy_perf(engines[0], surveyor->host, surveyor->refusal, PARANOID_USER);
    else if (!works(engines[0]))
        remedy_pmu(engines[0], surveyor->host);
    if (!works(engines[2]))
        remedy_ptrace(engines[2], surveyor->host, true);
    const char *best = NULL;
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        APPEND(surveyor->survey, engines, engines[i]);
        best = !best && works(engines[i]) ? engines[i]->name : best;
    }
    surveyor->survey->engine = xstrdup(best ?: "proc");
}

static Pb__Ability *judge_cpu(const struct surveyor *surveyor)
{
    return works(surveyor->clock)
               ? judge("cpu", NULL, false)
               : judge_without_perf(surveyor, "cpu", PARANOID_USER, works(surveyor->ptrace));
}

static Pb__Ability *judge_kernel(const struct surveyor *surveyor)
{
    const char *name = "kernel_stacks";
    if (!works(surveyor->clock))
        return judge_without_perf(surveyor, name, PARANOID_KERNEL, false);
    if (surveyor->source.attr.exclude_kernel) {
        Pb__Ability *ability =
            judge(name,
                  error_new("only user mode may be sampled, and kernel.perf_event_paranoid is %d",
                            surveyor->host->perf_event_paranoid),
                  false);
        remedy_perf(ability, surveyor->host, EACCES, PARANOID_KERNEL);
        return ability;
    }
    if (kallsyms_text_start())
        return judge(name, NULL, false);
    Pb__Ability *ability =
        judge(name, error_new("as one [kernel] frame, since its addresses are hidden"), true);
    remedy_kernel_addresses(ability, surveyor->host);
    return ability;
}

static bool is_own(const struct surveyor *surveyor)
{
    return surveyor->subject.uid == surveyor->host->uid;
}

static Pb__Ability *judge_attach(const struct surveyor *surveyor)
{
    uint32_t pid = surveyor->subject.pid;
    bool perf = works(surveyor->clock);
    if (!perf && !works(surveyor->ptrace))
        return judge_without_perf(surveyor, "attach", PARANOID_USER, false);
    int code = perf ? try_clock(surveyor, pid) : 0;
    struct error *obstacle = !perf                             ? ptrace_obstacle(pid)
                             : code == EACCES || code == EPERM ? access_explain_denial(pid)
                                                               : NULL;
    Pb__Ability *ability = judge("attach", obstacle, false);
    if (!works(ability))
        remedy_ptrace(ability, surveyor->host, !perf && is_own(surveyor));
    return ability;
}

static void keep_notice(void *obstacle, const char *message)
{
    *(struct error **)obstacle = error_new("%s", message);
}

static Pb__Ability *judge_system(const struct surveyor *surveyor)
{
    if (!works(surveyor->clock)) {
        struct error *obstacle = ptrace_obstacle((uint32_t)getppid());
        bool by_ptrace = works(surveyor->ptrace) && !obstacle;
        error_destroy(obstacle);
        return judge_without_perf(surveyor, "system", PARANOID_SYSTEM, by_ptrace);
    }
    struct error *obstacle = NULL;
    struct engine_plan plan = {
        .scope.kind = SCOPE_SYSTEM, .notice = keep_notice, .context = &obstacle};
    if (attach_can_be_wide(&plan, sched_getcpu(), &(int){-1}))
        return judge("system", NULL, false);
    Pb__Ability *ability = judge("system", obstacle, true);
    remedy_perf(ability, surveyor->host, EACCES, PARANOID_SYSTEM);
    return ability;
}

static Pb__Ability *judge_waits(const struct surveyor *surveyor)
{
    uint32_t pid = surveyor->subject.pid;
    struct look look;
    uint64_t word;
    look_at(pid, pid, &look, &word, sizeof(word));
    /* A thread that is running does not show whether a look would be allowed. */
    AUTO(proc_maps_deinit) struct proc_maps maps = {.memory = -1};
    if (look.verdict != LOOK_HIDDEN &&
        (proc_maps_open(&maps, pid) || (errno != EACCES && errno != EPERM)))
        return judge("waits", NULL, false);
    AUTO_FREE char *why = look_explain_hidden(pid);
    Pb__Ability *ability =
        judge("waits",
              error_new(is_own(surveyor) ? "with stacks only for a command that Sonde launches: %s"
                                         : "%s",
                        why),
              is_own(surveyor));
    remedy_ptrace(ability, surveyor->host, is_own(surveyor));
    return ability;
}

/* An analysis takes the events that it can get, and has a notice about the others. */
static Pb__Ability *judge_analysis(const struct surveyor *surveyor, const char *name)
{
    Pb__Start start = PB__START__INIT;
    start.analysis = (char *)name;
    AUTO(event_plan_deinit) struct event_plan plan;
    struct error *obstacle = event_plan_make(&plan, &surveyor->pmus, &start);
    VEC_FOREACH(notice, &plan.notices)
        obstacle = obstacle ? error_advise(obstacle, "%s", *notice) : error_new("%s", *notice);
    return judge(name, obstacle, plan.events.count);
}

static Pb__Ability *judge_hardware(const struct surveyor *surveyor)
{
    const char *name = "hardware_events";
    return works(surveyor->pmu) ? judge(name, NULL, false) : judge_like(name, surveyor->pmu);
}

static Pb__Ability *judge_uarch(const struct surveyor *surveyor)
{
    return works(surveyor->pmu) ? judge_analysis(surveyor, "uarch")
                                : judge_like("uarch", surveyor->pmu);
}

static Pb__Ability *judge_memory(const struct surveyor *surveyor)
{
    if (!works(surveyor->clock))
        return judge_like("memory", surveyor->clock);
    Pb__Ability *ability = judge_analysis(surveyor, "memory");
    if (!is_full(ability) && !works(surveyor->pmu))
        remedy_pmu(ability, surveyor->host);
    return ability;
}

static Pb__Ability *judge_tracepoints(const struct surveyor *surveyor)
{
    Pb__Ability *ability = judge(
        "tracepoints", event_availability(&surveyor->pmus, ANY_TRACEPOINT, USE_SAMPLING), false);
    if (works(ability))
        return ability;
    if (surveyor->refusal && !surveyor->host->uid)
        remedy_perf(ability, surveyor->host, surveyor->refusal, PARANOID_KERNEL);
    else
        remedy_tracefs(ability, surveyor->host);
    return ability;
}

static void add_limit(Pb__Survey *survey, const char *name, int64_t value)
{
    Pb__Limit *limit = NEW(Pb__Limit);
    pb__limit__init(limit);
    limit->name = xstrdup(name);
    limit->value = value;
    APPEND(survey, limits, limit);
}

static void read_limits(Pb__Survey *survey)
{
    static const char *const settings[][2] = {
        {"perf_event_max_sample_rate", "/proc/sys/kernel/perf_event_max_sample_rate"},
        {"perf_event_mlock_kb", "/proc/sys/kernel/perf_event_mlock_kb"},
        {"kptr_restrict", KPTR_PATH},
        {"ptrace_scope", YAMA_PATH},
        {"selinux_enforcing", "/sys/fs/selinux/enforce"},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        long value = procfs_number(settings[i][1], -1);
        if (value >= 0)
            add_limit(survey, settings[i][0], value);
    }
    char status[STATUS_SIZE];
    procfs_read(status, sizeof(status), "/proc/self/status");
    add_limit(survey, "seccomp", (int64_t)procfs_field_number(status, "Seccomp:"));
    struct rlimit files = {0}, locked = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_MEMLOCK, &locked);
    add_limit(survey, "open_files", (int64_t)files.rlim_cur);
    add_limit(survey, "locked_bytes", (int64_t)locked.rlim_cur);
}

static struct error *read_subject(uint32_t pid, Pb__Subject *subject, struct task_stat *stat)
{
    TRY(access_resolve_pid(&pid));
    char status[STATUS_SIZE];
    procfs_read(status, sizeof(status), "/proc/%u/status", pid);
    procfs_task_stat(pid, pid, stat);
    pb__subject__init(subject);
    subject->pid = pid;
    subject->name = bytes_of(stat->name);
    subject->uid = (uint32_t)procfs_field_number(status, "Uid:");
    subject->threads = stat->threads;
    return NULL;
}

struct error *survey_send(uint32_t pid, struct evbuffer *link)
{
    struct facts facts;
    facts_read(&facts);
    struct surveyor surveyor = {.host = &facts.host};
    struct task_stat stat = {0};
    TRY(read_subject(pid ?: (uint32_t)getppid(), &surveyor.subject, &stat));

    Pb__Survey *survey = surveyor.survey = NEW(Pb__Survey);
    pb__survey__init(survey);
    pmus_read(&surveyor.pmus, "");
    for (size_t i = 0; i < surveyor.pmus.core_count; i++)
        APPEND(survey, pmus, xstrdup(surveyor.pmus.cores[i].name));
    read_limits(survey);
    try_engines(&surveyor);
    static Pb__Ability *(*const judges[])(const struct surveyor *) = {
        judge_cpu,      judge_kernel, judge_attach, judge_system,      judge_waits,
        judge_hardware, judge_uarch,  judge_memory, judge_tracepoints,
    };
    for (size_t i = 0; i < COUNT_OF(judges); i++)
        APPEND(survey, analyses, judges[i](&surveyor));

    facts.host.pmu = works(surveyor.pmu);
    survey->host = message_copy(&facts.host.base);
    survey->subject = pid ? message_copy(&surveyor.subject.base) : NULL;
    wire_put(link, MESSAGE(SURVEY, .survey = survey));
    pb__survey__free_unpacked(survey, NULL);
    return NULL;
}
