#include "agentd/engine/ptrace/ptrace_probe.h"

#include "agentd/engine/ptrace/proc_maps.h"
#include "agentd/engine/ptrace/ptrace_regs.h"
#include "agentd/host/access.h"
#include "agentd/host/facts.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static struct error *explain_yama(long scope)
{
    if (scope >= YAMA_CLOSED)
        return error_new("Yama refuses all ptrace until the next boot (kernel.yama.ptrace_scope is "
                         "%ld)",
                         scope);
    return error_new("Yama refuses ptrace %s (kernel.yama.ptrace_scope is %ld); %suse --sudo, or "
                     "run `sudo sysctl kernel.yama.ptrace_scope=0` there",
                     scope == 1 ? "of a process that Sonde did not start" : "to ordinary users",
                     scope, scope == 1 ? "launch it with `-- COMMAND`, " : "");
}

static struct error *explain_tracer(const char *status, const char *traced)
{
    uint32_t tracer = (uint32_t)procfs_field_number(status, "TracerPid:");
    struct task_stat stat = {0};
    procfs_task_stat(tracer, tracer, &stat);
    return error_new("%s already has a tracer, %s (%u); detach that first", traced, stat.name,
                     tracer);
}

static struct error *explain_refusal(int code, pid_t child)
{
    char status[STATUS_SIZE];
    procfs_read(status, sizeof(status), "/proc/%d/status", child);
    long yama = procfs_number(YAMA_PATH, 0);
    if (code == EIO || code == EINVAL)
        return error_new("this kernel has no PTRACE_SEIZE, without which a thread cannot be "
                         "stopped unnoticed");
    if (code == EPERM && procfs_field_number(status, "TracerPid:"))
        return explain_tracer(status, "the agent");
    if (code == EPERM && yama > 1 && (yama >= YAMA_CLOSED || geteuid() != 0))
        return explain_yama(yama);
    if (code == ENOSYS || (code == EPERM && procfs_field_number(status, "Seccomp:")))
        return error_new("a seccomp filter refuses ptrace (%s); in a container, start it with "
                         "--cap-add SYS_PTRACE",
                         strerror(code));
    return error_new("a security module such as SELinux refuses ptrace (%s); see the audit log "
                     "there",
                     strerror(code));
}

struct error *ptrace_probe(void)
{
    pid_t agent = getpid(), child = fork();
    if (child < 0)
        return error_errno("cannot start a process");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (getppid() == agent)
            pause();
        _exit(0);
    }
    struct held_thread thread = {.tid = (uint32_t)child};
    bool works = ptrace(PTRACE_SEIZE, child, NULL, NULL) == 0 &&
                 ptrace(PTRACE_INTERRUPT, child, NULL, NULL) == 0 &&
                 TEMP_FAILURE_RETRY(waitpid(child, NULL, 0)) == child && held_read(&thread);
    struct error *error = works ? NULL : explain_refusal(errno, child);
    kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return error;
}

/* Opening a process's memory takes the same rights as tracing it. Its maps take all but Yama's. */
struct error *ptrace_obstacle(uint32_t pid)
{
    char status[STATUS_SIZE], line[8];
    AUTO(proc_maps_deinit) struct proc_maps maps = {.memory = -1};
    bool allowed = proc_maps_open(&maps, pid) || (errno != EACCES && errno != EPERM);
    if (!procfs_read(status, sizeof(status), "/proc/%u/status", pid))
        return NULL;
    AUTO_FREE char *traced = xasprintf("process %u", pid);
    if (allowed)
        return procfs_field_number(status, "TracerPid:") ? explain_tracer(status, traced) : NULL;
    long yama = procfs_number(YAMA_PATH, 0);
    if (yama && procfs_read(line, sizeof(line), "/proc/%u/maps", pid))
        return explain_yama(yama);
    struct error *error = access_explain_denial(pid);
    error->code = EACCES;
    return error;
}

struct error *ptrace_check_scope(const struct scope *scope)
{
    if (scope_is_open(scope))
        return NULL;
    struct error *mildest = NULL;
    bool any = false;
    VEC_FOREACH(pid, &scope->pids) {
        struct error *error = ptrace_obstacle(*pid);
        any |= !error;
        if (error && error->code == EACCES && scope->kind == SCOPE_PIDS) {
            error_destroy(mildest);
            return error;
        }
        if (error && (!mildest || mildest->code == EACCES)) {
            error_destroy(mildest);
            mildest = TAKE(error);
        }
        error_destroy(error);
    }
    if (any)
        error_destroy(TAKE(mildest));
    return mildest;
}
