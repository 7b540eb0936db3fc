#include "agentd/serve/pipeline/escapes.h"

#include "agentd/host/procfs.h"

#include <string.h>

bool escapes_check(const struct tasks *tasks, const struct engine_plan *plan,
                   const struct record *record)
{
    const struct thread *thread = map_pointer(&tasks->threads, record->tid);
    struct task_stat stat;
    if (scope_is_open(&plan->scope) || record->pid != record->tid || thread->process->living ||
        !procfs_task_stat(record->pid, record->pid, &stat))
        return false;
    /* One that has really ended since then still shows a name that no record announced. */
    bool renamed = !thread->process->stale && *thread->name && strcmp(thread->name, stat.name) != 0;
    if (stat.exiting && !renamed)
        return false;
    engine_notice(plan,
                  "process %u started %s, which is setuid, has capabilities or cannot be read, "
                  "so the kernel ended its sampling; record it as root, with -a or by "
                  "attaching once it has started",
                  record->pid, stat.name);
    return true;
}
