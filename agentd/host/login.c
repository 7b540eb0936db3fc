#include "agentd/host/login.h"

#include "agentd/host/limits.h"
#include "agentd/host/procfs.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define LARGEST_STATUS MIB /* room for the most groups that there can be */
#define LIMIT_NAME_WIDTH 26

static bool read_ids(pid_t pid, struct login *login)
{
    AUTO_FREE char *status = xcalloc(1, LARGEST_STATUS);
    procfs_read(status, LARGEST_STATUS, "/proc/%d/status", pid);
    const char *user = procfs_field(status, "Uid"), *group = procfs_field(status, "Gid");
    const char *groups = procfs_field(status, "Groups"), *mask = procfs_field(status, "Umask");
    if (!user || !group || !groups)
        return false;
    login->user = (uid_t)strtoul(user, NULL, 10);
    login->group = (gid_t)strtoul(group, NULL, 10);
    login->umask = mask ? (int)strtol(mask, NULL, 8) : -1;
    for (char *end; *groups >= '0' && *groups <= '9'; groups = end + strspn(end, " "))
        VEC_PUSH(&login->groups, (gid_t)strtoul(groups, &end, 10));
    return true;
}

static rlim_t parse_limit(const char *word)
{
    return strcmp(word, "unlimited") == 0 ? RLIM_INFINITY : strtoull(word, NULL, 10);
}

/* RHEL 6 has no prlimit(). After a heading, the file has a row for each resource, in order. */
static void read_limits(pid_t pid, struct login *login)
{
    char text[4 * KIB], soft[32], hard[32], *rest = text;
    procfs_read(text, sizeof(text), "/proc/%d/limits", pid);
    strsep(&rest, "\n");
    for (const char *row; login->limit_count < RLIM_NLIMITS && (row = strsep(&rest, "\n")) &&
                          strlen(row) > LIMIT_NAME_WIDTH &&
                          sscanf(row + LIMIT_NAME_WIDTH, "%31s %31s", soft, hard) == 2;)
        login->limits[login->limit_count++] = (struct rlimit){parse_limit(soft), parse_limit(hard)};
}

static bool read_environment(pid_t pid, struct login *login)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/environ", pid), *entry = NULL;
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    for (size_t room = 0; getdelim(&entry, &room, '\0', file) > 0;)
        VEC_PUSH(&login->environment, xstrdup(entry));
    VEC_PUSH(&login->environment, NULL);
    return fclose(file) == 0;
}

struct error *login_read(pid_t pid, struct login *login)
{
    AUTO_FREE char *directory = xasprintf("/proc/%d/cwd", pid);
    *login = (struct login){.directory = open(directory, O_PATH | O_CLOEXEC)};
    if (login->directory < 0 || !read_ids(pid, login) || !read_environment(pid, login))
        return error_advise(error_errno("cannot see the login that ran sudo"),
                            "launch the command without --sudo");
    read_limits(pid, login);
    return NULL;
}

void login_deinit(struct login *login)
{
    close_fd(&login->directory);
    VEC_FOREACH(entry, &login->environment)
        free(*entry);
    VEC_DEINIT(&login->environment);
    VEC_DEINIT(&login->groups);
}

bool login_become(const struct login *login)
{
    for (size_t i = 0; i < login->limit_count; i++)
        limit_set((int)i, login->limits[i]);
    if (login->umask >= 0)
        umask((mode_t)login->umask);
    environ = login->environment.items;
    /* Root may be barred from a home on NFS, so the directory comes last. */
    return setgroups(login->groups.count, login->groups.items) == 0 && setgid(login->group) == 0 &&
           setuid(login->user) == 0 && fchdir(login->directory) == 0;
}
