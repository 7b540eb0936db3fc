#include "agentd/host/access.h"

#include "agentd/host/procfs.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>

struct error *access_resolve_pid(uint32_t *pid)
{
    char status[8192];
    if (!procfs_read(status, sizeof(status), "/proc/%u/status", *pid))
        return error_new("there is no process %u on the target; look up the PID there with "
                         "`pgrep -a NAME`",
                         *pid);
    const char *state = procfs_field(status, "State:");
    if (state && *state == 'Z' && procfs_field_number(status, "Threads:") <= 1)
        return error_new("process %u has already exited; look up a running one with "
                         "`pgrep -a NAME`",
                         *pid);
    *pid = (uint32_t)procfs_field_number(status, "Tgid:");
    return NULL;
}

/* A static program cannot ask the name service, so a directory's users stay numbers. */
static char *user_name(uid_t uid)
{
    FILE *users = fopen("/etc/passwd", "re");
    const struct passwd *user = NULL;
    while (users && (user = fgetpwent(users)) && user->pw_uid != uid)
        continue;
    char *name = user ? xstrdup(user->pw_name) : xasprintf("#%u", uid);
    if (users)
        (void)fclose(users);
    return name;
}

struct error *access_explain_denial(uint32_t pid)
{
    char status[8192];
    procfs_read(status, sizeof(status), "/proc/%u/status", pid);
    uid_t owner = (uid_t)procfs_field_number(status, "Uid:");
    if (owner == geteuid())
        return error_new("process %u has privileges that this login lacks, or has made itself "
                         "undumpable; add --sudo",
                         pid);
    AUTO_FREE char *name = user_name(owner);
    if (owner == 0)
        return error_new("process %u belongs to root; add --sudo, or log in as root", pid);
    return error_new("process %u belongs to %s; add --sudo-user '%s' or --sudo, or log in as that "
                     "user",
                     pid, name, name);
}
