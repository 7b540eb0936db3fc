#include "agentd/engine/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* The agent has threads, so only plain system calls are safe here. */
static _Noreturn void hold(const bool *wanted, int fd_limit, int lifeline)
{
    for (int fd = 0; fd < fd_limit; fd++) {
        if (!wanted[fd])
            close(fd);
    }
    prctl(PR_SET_NAME, "sonde-keeper");
    char byte;
    while (read(lifeline, &byte, 1) < 0 && errno == EINTR)
        continue;
    _exit(0);
}

static void close_held(struct keeper *keeper)
{
    VEC_FOREACH(fd, &keeper->held)
        close(*fd);
    keeper->held.count = 0;
}

static int descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)MIN(limit.rlim_cur, MIB);
}

static struct error *hand_off(struct keeper *keeper)
{
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) < 0)
        return error_errno("cannot create a pipe");
    int fd_limit = descriptor_limit();
    AUTO_FREE bool *wanted = xcalloc((size_t)fd_limit, sizeof(bool));
    VEC_FOREACH(fd, &keeper->held)
        wanted[*fd] = true;
    wanted[lifeline[0]] = true;
    pid_t pid = fork();
    if (pid == 0)
        hold(wanted, fd_limit, lifeline[0]);
    struct error *error =
        pid < 0 ? error_errno("cannot start a process to hold descriptors") : NULL;
    close(lifeline[0]);
    if (error) {
        close(lifeline[1]);
        return error;
    }
    VEC_PUSH(&keeper->children, (struct keeper_child){pid, lifeline[1]});
    close_held(keeper);
    return NULL;
}

struct error *keeper_add(struct keeper *keeper, int fd)
{
    /* Two generations of events and the mapped files share the table. */
    if (!keeper->limit)
        keeper->limit = (size_t)descriptor_limit() / 3;
    VEC_PUSH(&keeper->held, fd);
    return keeper->held.count < keeper->limit ? NULL : hand_off(keeper);
}

void keeper_deinit(struct keeper *keeper)
{
    VEC_FOREACH(child, &keeper->children)
        close(child->lifeline);
    close_held(keeper);
    VEC_FOREACH(child, &keeper->children)
        TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    VEC_DEINIT(&keeper->held);
    VEC_DEINIT(&keeper->children);
}
