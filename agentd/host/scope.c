#include "agentd/host/scope.h"

#include "agentd/host/access.h"
#include "common/map.h"
#include "common/message.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>

#define DEEPEST_CGROUP 64

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The kernel keeps 15 bytes of a name, so a longer one is looked for in the command line too. */
static bool is_named(uint32_t pid, const char *name)
{
    struct task_stat stat;
    if (!procfs_task_stat(pid, pid, &stat) || (stat.state == 'Z' && stat.threads <= 1))
        return false;
    bool begins = strncmp(stat.name, name, TASK_NAME_SIZE - 1) == 0;
    if (begins && strlen(name) < TASK_NAME_SIZE - 1)
        return true;
    char words[PATH_MAX] = "";
    procfs_read(words, sizeof(words) - 1, "/proc/%u/cmdline", pid);
    const char *script = words + strlen(words) + 1;
    return strcmp(last_part(words), name) == 0 ||
           (begins && (!*words || strcmp(last_part(script), name) == 0));
}

static struct error *find_named(const char *name, id_list *pids)
{
    id_list all = {0};
    procfs_list(&all, "/proc");
    VEC_FOREACH(pid, &all) {
        if (*pid != (uint32_t)getpid() && *pid != (uint32_t)getppid() && is_named(*pid, name))
            VEC_PUSH(pids, *pid);
    }
    VEC_DEINIT(&all);
    return pids->count ? NULL
                       : error_new("no process on the target is named %s; list the names there "
                                   "with `ps -e`",
                                   name);
}

static void list_cgroup(const char *directory, id_list *pids, unsigned depth)
{
    AUTO_FREE char *path = xasprintf("%s/cgroup.procs", directory);
    FILE *members = fopen(path, "re");
    for (uint32_t pid; members && fscanf(members, "%u", &pid) == 1;) {
        if (pid)
            VEC_PUSH(pids, pid);
    }
    if (members)
        (void)fclose(members);
    DIR *entries = depth < DEEPEST_CGROUP ? opendir(directory) : NULL;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (entry->d_type != DT_DIR || !entry->d_name[strspn(entry->d_name, ".")])
            continue;
        AUTO_FREE char *child = xasprintf("%s/%s", directory, entry->d_name);
        list_cgroup(child, pids, depth + 1);
    }
    if (entries)
        closedir(entries);
}

/* It may be given as a directory, or as /proc/PID/cgroup shows it. */
static struct error *find_cgroup(const char *given, char **directory)
{
    static const char *const mounts[] = {"", "/sys/fs/cgroup", "/sys/fs/cgroup/unified",
                                         "/sys/fs/cgroup/perf_event", "/sys/fs/cgroup/systemd"};
    for (size_t i = 0; i < COUNT_OF(mounts); i++) {
        AUTO_FREE char *members = xasprintf("%s/%s/cgroup.procs", mounts[i], given);
        if (access(members, R_OK) == 0) {
            *directory = xstrndup(members, (size_t)(last_part(members) - members) - 1);
            return NULL;
        }
    }
    return error_new("the target has no cgroup %s; see `cat /proc/PID/cgroup` there", given);
}

void scope_complete(const struct scope *scope, id_list *pids)
{
    if (scope->kind == SCOPE_SYSTEM)
        procfs_list(pids, "/proc");
    else if (scope->kind == SCOPE_CGROUP)
        list_cgroup(scope->cgroup, pids, 0);
    else if (scope->children)
        procfs_add_descendants(pids);

    struct map seen = {0};
    size_t kept = 0;
    VEC_FOREACH(pid, pids) {
        if (!map_put(&seen, *pid)->number++)
            pids->items[kept++] = *pid;
    }
    pids->count = kept;
    map_deinit(&seen);
}

struct error *scope_resolve(const Pb__Start *start, struct scope *scope)
{
    *scope = (struct scope){.children = !start->no_children};
    if (start->launch) {
        scope->kind = SCOPE_LAUNCHED;
    } else if (start->system) {
        scope->kind = SCOPE_SYSTEM;
    } else if (start->cgroup.len) {
        scope->kind = SCOPE_CGROUP;
        AUTO_FREE char *given = bytes_to_string(start->cgroup);
        return find_cgroup(given, &scope->cgroup);
    } else if (start->name.len) {
        scope->kind = SCOPE_NAME;
        AUTO_FREE char *name = bytes_to_string(start->name);
        return find_named(name, &scope->pids);
    } else {
        scope->kind = SCOPE_PIDS;
        for (size_t i = 0; i < start->n_pids; i++) {
            uint32_t pid = start->pids[i];
            TRY(access_resolve_pid(&pid));
            if (!id_list_has(&scope->pids, pid))
                VEC_PUSH(&scope->pids, pid);
        }
    }
    return NULL;
}
