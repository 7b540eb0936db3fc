#include "agentd/engine/perf/perf_attach.h"

#include "agentd/host/access.h"
#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

/* A fork that began before an event was opened can still be reported by it, this much later. */
#define FORK_MARGIN_NS NS_PER_MS
/* Its descendants are doubted within the usual time only, or a quick chain would never pass. */
#define USUAL_FORK_NS (100 * NS_PER_US)
#define MOST_PASSES 40
/* A listing can skip a thread while others exit, so one clean pass proves nothing. */
#define CLEAN_PASSES 2

struct candidate {
    uint32_t pid, tid;
};

typedef VEC(struct candidate) candidate_list;

struct progress {
    const struct attachment *attachment;
    struct map done;    /* tids */
    struct map refused; /* pids */
    uint64_t last_open_ns;
    bool any_event;
};

static uint64_t id_of(int fd)
{
    uint64_t values[3] = {0}; /* count, time running, id */
    return read(fd, values, sizeof(values)) == sizeof(values) ? values[2] : 0;
}

static void note_first_event(struct progress *progress, int fd)
{
    struct perf_parser *parser = progress->attachment->parser;
    uint64_t id = id_of(fd);
    progress->any_event = id;
    queue_open(parser->queue);
    parser->current.first_id = id;
    queue_close(parser->queue);
}

struct outlet {
    struct perf_parser *parser;
    int ring;
};

/* An event_opened_fn. Until an event has a ring it gives no samples, so none can come unexpected.
 */
static struct error *redirect(void *context, int fd, const struct named_event *event,
                              const struct event_code *code)
{
    const struct outlet *outlet = context;
    if (event) {
        uint64_t id = id_of(fd);
        queue_open(outlet->parser->queue);
        perf_parser_expect(outlet->parser, id, event, code);
        queue_close(outlet->parser->queue);
    }
    return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, outlet->ring) < 0
               ? error_errno("cannot redirect a perf event")
               : NULL;
}

/* The others give samples of the same shape, and leave the rest to the event for CPU time. */
static struct perf_event_attr attr_for_others(const struct attachment *attachment)
{
    struct perf_event_attr attr = attachment->attr;
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 0;
    attr.context_switch = attr.pinned = attr.exclude_idle = 0;
    attr.sample_type |= PERF_SAMPLE_PERIOD;
    attr.freq = 1;
    attr.sample_freq = attachment->others_rate;
    return attr;
}

static struct error *open_switches(const struct attachment *attachment, struct perf_place place,
                                   struct outlet *outlet)
{
    struct perf_event_attr attr = perf_attr_for_switches(&attachment->attr);
    AUTO_CLOSE int fd = perf_open_at(&attr, place, -1);
    if (fd < 0)
        return error_errno("cannot open a perf event on CPU %d", place.cpu);
    TRY(redirect(outlet, fd, NULL, NULL));
    return keeper_add_optional(attachment->events, take_fd(&fd));
}

static struct error *open_on_cpu(struct progress *progress, uint32_t tid, size_t index)
{
    const struct attachment *attachment = progress->attachment;
    int cpu = (int)attachment->rings->rings[index].cpu;
    struct perf_place place =
        tid ? (struct perf_place){(int)tid, cpu, 0} : perf_place_wide(attachment->cgroup, cpu);
    struct perf_event_attr attr = attachment->attr;
    const struct event_code *code = event_code_on(&attachment->parser->source->by_core, cpu);
    if (code)
        attr.config = code->config[0];
    AUTO_CLOSE int fd = perf_open_at(&attr, place, -1);
    if (fd < 0) /* with ENODEV, the CPU has gone offline */
        return errno == ENODEV ? NULL : error_errno("cannot open a perf event on CPU %d", cpu);
    if (!progress->any_event)
        note_first_event(progress, fd);
    struct outlet outlet = {attachment->parser, attachment->rings->owners[index]};
    TRY(redirect(&outlet, fd, NULL, NULL));
    if (attachment->parser->switches && !attr.context_switch)
        TRY(open_switches(attachment, place, &outlet));
    if (!attachment->others)
        return keeper_add(attachment->events, take_fd(&fd));
    struct event_opening opening = {attachment->events, attr_for_others(attachment), redirect,
                                    &outlet};
    return event_set_open(attachment->others, &opening, place, index, take_fd(&fd));
}

/* A tid of 0 stands for the whole of a wide scope. */
static struct error *open_on_each_cpu(struct progress *progress, uint32_t tid)
{
    for (size_t i = 0; i < progress->attachment->rings->count; i++)
        TRY(open_on_cpu(progress, tid, i));
    return NULL;
}

static struct error *attach_thread(struct progress *progress, struct candidate thread)
{
    if (!progress->attachment->wide)
        TRY(open_on_each_cpu(progress, thread.tid));
    struct queue *queue = progress->attachment->parser->queue;
    struct record found = {
        .type = RECORD_FOUND, .pid = thread.pid, .tid = thread.tid, .time_ns = now_ns()};
    queue_open(queue);
    queue_add(queue, &found, 0);
    queue_close(queue);
    return NULL;
}

/* All are listed before any is opened, so none in the first pass can have inherited an event. */
static void list_uncovered(struct progress *progress, const id_list *roots, candidate_list *found)
{
    const struct attachment *attachment = progress->attachment;
    id_list pids = {0}, tids = {0};
    VEC_FOREACH(pid, roots)
        VEC_PUSH(&pids, *pid);
    if (!attachment->attr.enable_on_exec)
        scope_complete(attachment->scope, &pids);
    found->count = 0;
    VEC_FOREACH(pid, &pids) {
        tids.count = 0;
        if (!map_find(&progress->refused, *pid))
            procfs_list(&tids, "/proc/%u/task", *pid);
        VEC_FOREACH(tid, &tids) {
            if (!map_find(&progress->done, *tid) && scope_has_thread(attachment->scope, *tid))
                VEC_PUSH(found, (struct candidate){*pid, *tid});
        }
    }
    VEC_DEINIT(&pids);
    VEC_DEINIT(&tids);

    struct perf_parser *parser = attachment->parser;
    queue_open(parser->queue);
    rings_merge(attachment->rings->rings, attachment->rings->count, perf_parse, parser);
    size_t kept = 0;
    VEC_FOREACH(thread, found) {
        const struct map_slot *birth = map_find(&parser->births, thread->tid);
        if (birth && birth->number > progress->last_open_ns + FORK_MARGIN_NS)
            map_put(&progress->done, thread->tid);
        else
            found->items[kept++] = *thread;
    }
    for (size_t i = 0; i < kept; i++)
        map_remove(&parser->births, found->items[i].tid);
    if (kept)
        parser->opening_until_ns = UINT64_MAX;
    found->count = kept;
    parser->overlapping |= kept && progress->any_event && !attachment->wide;
    queue_close(parser->queue);
}

static struct error *attach_all(struct progress *progress, const candidate_list *threads)
{
    const struct scope *scope = progress->attachment->scope;
    VEC_FOREACH(thread, threads) {
        if (map_find(&progress->refused, thread->pid))
            continue;
        map_put(&progress->done, thread->tid);
        TRY(attach_judge(scope, thread->pid, attach_thread(progress, *thread), &progress->refused));
    }
    if (!threads->count)
        return NULL;
    struct perf_parser *parser = progress->attachment->parser;
    progress->last_open_ns = now_ns();
    queue_open(parser->queue);
    parser->opening_until_ns = progress->last_open_ns + USUAL_FORK_NS;
    queue_close(parser->queue);
    return NULL;
}

static void set_attaching(struct perf_parser *parser, bool attaching)
{
    queue_open(parser->queue);
    parser->attaching = attaching;
    map_deinit(&parser->births);
    queue_close(parser->queue);
}

struct error *perf_attach(const struct attachment *attachment, const id_list *pids, size_t *refused)
{
    struct progress progress = {.attachment = attachment};
    candidate_list threads = {0};
    struct error *error = attachment->wide ? open_on_each_cpu(&progress, 0) : NULL;
    set_attaching(attachment->parser, true);
    for (int pass = 0, clean = 0; !error && pass < MOST_PASSES && clean < CLEAN_PASSES; pass++) {
        list_uncovered(&progress, pids, &threads);
        error = attach_all(&progress, &threads);
        if (attachment->wide || attachment->attr.enable_on_exec)
            break;
        clean = threads.count ? 0 : clean + 1;
        if (threads.count)
            usleep(2 * FORK_MARGIN_NS / NS_PER_US);
    }
    set_attaching(attachment->parser, false);
    if (!error && !progress.any_event && !attachment->scope->threads)
        error = attach_explain_nothing(&progress.refused);
    *refused = progress.refused.count;
    VEC_DEINIT(&threads);
    map_deinit(&progress.done);
    map_deinit(&progress.refused);
    return error;
}

bool attach_can_be_wide(const struct engine_plan *plan, int cpu, int *cgroup)
{
    const struct scope *scope = &plan->scope;
    if (!scope_is_open(scope))
        return false;
    if (scope->cgroup)
        *cgroup = open(scope->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Any kind of core has a clock. */
    struct perf_event_attr clock = {.size = sizeof(clock),
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .exclude_kernel = 1};
    AUTO_CLOSE int trial =
        scope->cgroup && *cgroup < 0 ? -1 : perf_open_at(&clock, perf_place_wide(*cgroup, cpu), -1);
    if (trial < 0)
        engine_notice(
            plan, "only the processes that are there now, and their children, are covered%s",
            errno == EACCES || errno == EPERM ? "; add --sudo to cover all"
                                              : ", since perf events cannot follow this cgroup");
    return trial >= 0;
}

struct error *attach_judge(const struct scope *scope, uint32_t pid, struct error *error,
                           struct map *refused)
{
    int code = error ? error->code : 0;
    bool denied = code == EACCES || code == EPERM;
    if (error && !denied && code != ESRCH)
        return error;
    error_destroy(error);
    if (denied && scope->kind == SCOPE_PIDS && id_list_has(&scope->pids, pid))
        return access_explain_denial(pid);
    if (denied)
        map_put(refused, pid);
    return NULL;
}

struct error *attach_explain_nothing(const struct map *refused)
{
    return refused->count
               ? access_explain_denial((uint32_t)map_key(map_next(refused, 0)))
               : error_new("no process was left to sample; check that it is still running");
}

void attach_note_refused(const struct engine_plan *plan, size_t refused)
{
    if (refused)
        engine_notice(plan, "%zu process%s left out for lack of permission; add --sudo", refused,
                      refused == 1 ? " is" : "es are");
}
