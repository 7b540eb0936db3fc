#include "agentd/engine/perf/perf_pause.h"

#include "common/clock.h"

#include <sys/ioctl.h>
#include <sys/prctl.h>

void perf_pause(void)
{
    prctl(PR_TASK_PERF_EVENTS_DISABLE);
}

static void find_threads(uint32_t pid, struct queue *queue)
{
    id_list tids = {0};
    procfs_list(&tids, "/proc/%u/task", pid);
    struct record found = {.type = RECORD_FOUND, .pid = pid, .time_ns = now_ns()};
    queue_open(queue);
    VEC_FOREACH(tid, &tids) {
        found.tid = *tid;
        queue_add(queue, &found, 0);
    }
    queue_close(queue);
    VEC_DEINIT(&tids);
}

void perf_resume(const struct perf_rings *rings, const struct scope *scope, const id_list *pids,
                 struct queue *queue)
{
    prctl(PR_TASK_PERF_EVENTS_ENABLE);
    id_list members = {0};
    VEC_FOREACH(pid, pids)
        VEC_PUSH(&members, *pid);
    scope_complete(scope, &members);
    VEC_FOREACH(pid, &members)
        find_threads(*pid, queue);
    VEC_DEINIT(&members);
    /* A fork that was under way may have copied an event as it was before. */
    prctl(PR_TASK_PERF_EVENTS_ENABLE);
    for (size_t i = 0; i < rings->count; i++)
        ioctl(rings->owners[i], PERF_EVENT_IOC_DISABLE, 0);
}
