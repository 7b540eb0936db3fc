#include "agentd/serve/tasks/instrument.h"

#include "agentd/host/login.h"
#include "agentd/host/scratch.h"
#include "agentd/serve/tasks/task_area.h"
#include "common/io.h"
#include "common/message.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <zlib.h>

extern const uint8_t collector_start[], collector_end[];

static size_t collector_size(void)
{
    return (uintptr_t)collector_end - (uintptr_t)collector_start;
}

/* The path of a copy in the private directory, or NULL. */
static char *install_collector(int directory)
{
    struct statvfs mount;
    if (fstatvfs(directory, &mount) < 0 || (mount.f_flag & ST_NOEXEC))
        return NULL;
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d/itt-%08lx.so", directory,
                                     crc32_z(0, collector_start, collector_size()));
    struct stat status;
    if (stat(path, &status) < 0 || (size_t)status.st_size != collector_size()) {
        AUTO_FREE char *draft = xasprintf("%s.%d", path, getpid());
        AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        if (!write_all(fd, collector_start, collector_size()) || rename(draft, path) < 0) {
            unlink(draft);
            return NULL;
        }
    }
    return realpath(path, NULL);
}

/* The login's user can see it, so it keeps nothing else of root's open. */
static _Noreturn void hold(const struct login *login, int area, int collector, pid_t agent)
{
    id_list open_now = {0};
    procfs_list(&open_now, "/proc/self/fd");
    bool lowered = login_become(login);
    VEC_FOREACH(fd, &open_now) {
        if ((int)*fd != area && (int)*fd != collector)
            close((int)*fd);
    }
    prctl(PR_SET_NAME, "sonde-keeper");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (lowered && getppid() == agent && chdir("/") == 0) {
        prctl(PR_SET_DUMPABLE, 1);
        (void)raise(SIGSTOP);
        for (;;)
            pause();
    }
    _exit(1);
}

/* A command that is not root's cannot reach the agent's descriptors, so one of its own has them. */
static pid_t start_holder(pid_t login_pid, int area, int collector)
{
    AUTO(login_deinit) struct login login = {.directory = -1};
    struct error *error = login_read(login_pid, &login);
    pid_t agent = getpid(), holder = error ? -1 : fork();
    error_destroy(error);
    if (holder == 0)
        hold(&login, area, collector, agent);
    int status = 0;
    if (holder < 0 || TEMP_FAILURE_RETRY(waitpid(holder, &status, WUNTRACED)) < 0)
        return -1;
    return WIFSTOPPED(status) ? holder : -1;
}

const Pb__Launch *instrument_launch(const Pb__Launch *request, int directory, pid_t login_pid,
                                    int *area)
{
    *area = task_area_create(directory);
    if (*area < 0)
        return request;
    AUTO_FREE char *library = login_pid ? NULL : install_collector(directory);
    int collector = library ? -1 : scratch_file(directory);
    bool in_memory = !library && write_all(collector, collector_start, collector_size());
    pid_t holder = login_pid ? start_holder(login_pid, *area, collector) : getpid();
    if (holder < 0) {
        close_fd(area);
        return request;
    }
    /* Once the holder has gone, its id may be another user's, whose files only root could load. */
    if (in_memory && (login_pid || geteuid() != 0))
        library = xasprintf("/proc/%d/fd/%d", holder, collector);

    Pb__Launch *copy = NEW(Pb__Launch);
    *copy = *request;
    copy->environment = xcalloc(request->n_environment + 2, sizeof(*copy->environment));
    copy->n_environment = 0;
    copy->environment[copy->n_environment++] =
        bytes_of(xasprintf(SONDE_AREA_VARIABLE "=/proc/%d/fd/%d", holder, *area));
    if (library)
        copy->environment[copy->n_environment++] =
            bytes_of(xasprintf("INTEL_LIBITTNOTIFY64=%s", library));
    for (size_t i = 0; i < request->n_environment; i++)
        copy->environment[copy->n_environment++] = request->environment[i];
    return copy;
}
