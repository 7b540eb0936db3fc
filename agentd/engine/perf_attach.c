#include "agentd/engine/perf_attach.h"

#include "agentd/host/access.h"
#include "common/clock.h"

#include <errno.h>
#include <sys/ioctl.h>

/* A fork that began before an event was opened can still be reported by it, this much later. */
#define FORK_MARGIN_NS NS_PER_MS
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

static void note_first_event(struct progress *progress, int fd)
{
    struct perf_parser *parser = progress->attachment->parser;
    uint64_t values[3] = {0}; /* count, time running, id */
    progress->any_event = read(fd, values, sizeof(values)) == sizeof(values);
    queue_open(parser->queue);
    parser->current.first_id = values[2];
    queue_close(parser->queue);
}

/* A tid of 0 stands for the whole of a wide scope. */
static struct error *open_on_each_cpu(struct progress *progress, uint32_t tid)
{
    const struct attachment *attachment = progress->attachment;
    const struct perf_rings *rings = attachment->rings;
    for (size_t i = 0; i < rings->count; i++) {
        int cpu = (int)rings->rings[i].cpu;
        int fd = tid ? perf_open(&attachment->attr, tid, cpu)
                     : perf_open_wide(&attachment->attr, attachment->cgroup, cpu);
        if (fd < 0 && errno == ENODEV)
            continue;
        if (fd < 0)
            return error_errno("cannot open a perf event on CPU %d", cpu);
        if (!progress->any_event)
            note_first_event(progress, fd);
        struct error *error = NULL;
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, rings->owners[i]) < 0)
            error = error_errno("cannot redirect a perf event");
        TRY(keeper_add(attachment->events, fd));
        TRY(error);
    }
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
            if (!map_find(&progress->done, *tid))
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
        struct error *error = attach_thread(progress, *thread);
        int code = error ? error->code : 0;
        bool denied = code == EACCES || code == EPERM;
        if (error && !denied && code != ESRCH)
            return error;
        error_destroy(error);
        if (denied && scope->kind == SCOPE_PIDS && id_list_has(&scope->pids, thread->pid))
            return access_explain_denial(thread->pid);
        if (denied)
            map_put(&progress->refused, thread->pid);
    }
    if (threads->count)
        progress->last_open_ns = now_ns();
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
    if (!error && !progress.any_event)
        error = progress.refused.count
                    ? access_explain_denial((uint32_t)map_key(map_next(&progress.refused, 0)))
                    : error_new("no process was left to sample; check that it is still running");
    *refused = progress.refused.count;
    VEC_DEINIT(&threads);
    map_deinit(&progress.done);
    map_deinit(&progress.refused);
    return error;
}
