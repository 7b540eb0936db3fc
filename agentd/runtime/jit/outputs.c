#include "agentd/runtime/jit/outputs.h"

#include "agentd/space/mapped_file.h"
#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* For file systems that keep whole seconds, and for a process that is gone when it is first seen.
 */
#define SLACK_S 2

void outputs_init(struct outputs *outputs, uint32_t pid, uint32_t tid)
{
    char status[STATUS_SIZE], path[64];
    struct task_stat stat;
    uint64_t age_s = 0;
    if (procfs_task_stat(pid, pid, &stat))
        age_s =
            clock_ns(CLOCK_BOOTTIME) / NS_PER_S - stat.start_ticks / (uint64_t)sysconf(_SC_CLK_TCK);
    procfs_read(status, sizeof(status), "/proc/%u/status", tid);
    uint32_t own_pid = procfs_own_id(pid, pid);
    const char *users = procfs_field(status, "Uid:");
    const char *file_user = users ? memrchr(users, '\t', strcspn(users, "\n")) : NULL;
    (void)snprintf(path, sizeof(path), "/proc/%u/root/tmp", tid);
    int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    *outputs =
        (struct outputs){.directory = directory >= 0 || own_pid != pid
                                          ? directory
                                          : open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC),
                         .own_pid = own_pid,
                         .user = file_user ? (uint32_t)strtoul(file_user, NULL, 10) : geteuid(),
                         .since_unix_s = clock_ns(CLOCK_REALTIME) / NS_PER_S - age_s - SLACK_S};
}

void outputs_deinit(struct outputs *outputs)
{
    close_fd(&outputs->directory);
}

static const char *objection(const struct outputs *outputs, const struct stat *status)
{
    if (!S_ISREG(status->st_mode) || status->st_nlink > 1)
        return "is a link, or is not a regular file";
    if (status->st_uid && status->st_uid != outputs->user)
        return "belongs to another user";
    return (uint64_t)status->st_mtim.tv_sec < outputs->since_unix_s ? "is older than the process"
                                                                    : NULL;
}

int outputs_open(const struct outputs *outputs, const char *prefix, const char *suffix,
                 const char **refusal)
{
    char name[64];
    struct stat status;
    (void)snprintf(name, sizeof(name), "%s-%u.%s", prefix, outputs->own_pid, suffix);
    *refusal = NULL;
    if (fstatat(outputs->directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (*refusal = objection(outputs, &status)))
        return -1;
    /* The name may have changed hands since the first look. */
    AUTO_CLOSE int fd =
        openat(outputs->directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    *refusal = fd < 0 || fstat(fd, &status) < 0 ? "cannot be read" : objection(outputs, &status);
    return *refusal ? -1 : take_fd(&fd);
}

int outputs_open_mapped(uint32_t tid, const struct region *region)
{
    const char *problem;
    return region->inode && fnmatch("*/jit-[0-9]*.dump*", region->path, 0) == 0
               ? mapped_file_open(&(struct mapped_file){.tid = tid, .region = region}, &problem)
               : -1;
}
