#include "agentd/runtime/jit/sweeper.h"

#include "agentd/host/login.h"
#include "agentd/host/procfs.h"
#include "agentd/runtime/jit/dialects.h"
#include "agentd/runtime/jit/switches.h"
#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define TICK_MS 250
#define FINISH_MS 2000
/* The session has opened a runtime's files by this long after the runtime's exit. */
#define GRACE_NS (5 * NS_PER_S)
/* Runtimes open their files first, and a server may have very many descriptors. */
#define LAST_DESCRIPTOR 255

/* A runtime that writes files because of Sonde. */
struct claim {
    uint32_t pid, own_pid;
    unsigned caused;
    uint64_t start_ticks, ended_ns;
    int root;
    VEC(char *) paths;    /* under `root` */
    int directory, watch; /* its working directory, where each of Node's workers opens a log */
};

struct sweeping {
    pid_t agent;
    int inotify;
    VEC(struct claim) claims;
};

static const char *name_in(const char *path)
{
    return strrchr(path, '/') + 1;
}

static bool is_own(const struct claim *claim, const char *path, const char *kind,
                   const char *suffix)
{
    AUTO_FREE char *name = xasprintf("%s-%u.%s", kind, claim->own_pid, suffix);
    return strcmp(name_in(path), name) == 0;
}

static bool is_own_log(const struct claim *claim, const char *name)
{
    AUTO_FREE char *pattern = xasprintf("isolate-0x*-%u-v8.log", claim->own_pid);
    return (claim->caused & CAUSED_LOG) && fnmatch(pattern, name, 0) == 0;
}

static void note_file(struct claim *claim, const char *path)
{
    const char *name = name_in(path);
    /* Node 10 leaves its id out. */
    bool is_old_log = fnmatch("isolate-0x+([0-9a-f])-v8.log", name, FNM_EXTMATCH) == 0;
    /* A mount may since have covered the path. */
    if ((is_own_log(claim, name) || (is_old_log && (claim->caused & CAUSED_LOG))) &&
        unlinkat(claim->root, path + 1, 0) < 0)
        unlinkat(claim->directory, name, 0);
    bool ours =
        ((claim->caused & (CAUSED_MAP | CAUSED_DUMP)) && is_own(claim, path, "perf", "map")) ||
        ((claim->caused & CAUSED_DUMP) &&
         (is_own(claim, path, "perfinfo", "map") || is_own(claim, path, "jit", "dump")));
    VEC_FOREACH(known, &claim->paths)
        ours &= strcmp(*known, path) != 0;
    if (ours)
        VEC_PUSH(&claim->paths, xstrdup(path));
}

static void note_region(void *dialect, const struct region *region)
{
    *(enum dialect *)dialect = *(enum dialect *)dialect ?: dialect_of_path(region->path);
}

/* Only what the process itself has open is taken to be its own. */
static void inspect(struct claim *claim)
{
    for (unsigned fd = 0; fd <= LAST_DESCRIPTOR; fd++) {
        char link[64], path[PATH_MAX] = "";
        (void)snprintf(link, sizeof(link), "/proc/%u/fd/%u", claim->pid, fd);
        if (readlink(link, path, sizeof(path) - 1) > 0 && *path == '/')
            note_file(claim, path);
    }
}

static void follow_directory(const struct sweeping *sweeping, struct claim *claim)
{
    char path[64];
    (void)snprintf(path, sizeof(path), "/proc/%u/cwd", claim->pid);
    int watch =
        claim->caused & CAUSED_LOG ? inotify_add_watch(sweeping->inotify, path, IN_CREATE) : -1;
    if (watch < 0 || watch == claim->watch)
        return;
    close_fd(&claim->directory);
    claim->watch = watch;
    claim->directory = open(path, O_PATH | O_CLOEXEC);
    inspect(claim);
}

static struct claim *find_claim(struct sweeping *sweeping, uint32_t pid)
{
    VEC_FOREACH(claim, &sweeping->claims) {
        if (claim->pid == pid && !claim->ended_ns)
            return claim;
    }
    struct task_stat stat;
    struct claim claim = {.pid = pid, .caused = switches_caused(pid, sweeping->agent)};
    enum dialect dialect = DIALECT_OTHER;
    if (claim.caused)
        procfs_each_region(pid, note_region, &dialect);
    if (!dialect || !procfs_task_stat(pid, pid, &stat))
        return NULL;
    AUTO_FREE char *root = xasprintf("/proc/%u/root", pid);
    claim.own_pid = procfs_own_id(pid, pid);
    claim.caused &= dialect == DIALECT_NODE ? CAUSED_MAP | CAUSED_LOG : CAUSED_DUMP;
    claim.start_ticks = stat.start_ticks;
    claim.root = open(root, O_PATH | O_CLOEXEC);
    claim.directory = claim.watch = -1;
    VEC_PUSH(&sweeping->claims, claim);
    return &sweeping->claims.items[sweeping->claims.count - 1];
}

/* `name` is that of a file which it has just created in /tmp, and may not have a descriptor for. */
static void take_runtime(struct sweeping *sweeping, uint32_t pid, const char *name)
{
    struct claim *claim = find_claim(sweeping, pid);
    if (!claim)
        return;
    inspect(claim);
    follow_directory(sweeping, claim);
    AUTO_FREE char *path = xasprintf("/tmp/%s", name);
    note_file(claim, path);
}

static void take_event(struct sweeping *sweeping, const struct inotify_event *event)
{
    const char *name = event->len ? event->name : "", *dash = strchr(name, '-');
    if (fnmatch("perf-[0-9]*.map", name, 0) == 0 || fnmatch("jit-[0-9]*.dump", name, 0) == 0)
        take_runtime(sweeping, (uint32_t)strtoul(dash + 1, NULL, 10), name);
    VEC_FOREACH(claim, &sweeping->claims) {
        if (claim->watch == event->wd && is_own_log(claim, name))
            unlinkat(claim->directory, name, 0);
    }
}

static void take_events(struct sweeping *sweeping)
{
    _Alignas(struct inotify_event) char events[4 * KIB];
    for (ssize_t size; (size = read(sweeping->inotify, events, sizeof(events))) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            take_event(sweeping, event);
            at += sizeof(*event) + event->len;
        }
    }
}

static void sweep(struct sweeping *sweeping, bool last)
{
    size_t kept = 0;
    uint64_t now = now_ns();
    VEC_FOREACH(claim, &sweeping->claims) {
        struct task_stat stat;
        if (!claim->ended_ns && (!procfs_task_stat(claim->pid, claim->pid, &stat) ||
                                 stat.start_ticks != claim->start_ticks))
            claim->ended_ns = now;
        if (!claim->ended_ns && (last || !claim->paths.count))
            inspect(claim);
        if (!claim->ended_ns)
            follow_directory(sweeping, claim);
        if (!last && (!claim->ended_ns || claim->ended_ns + GRACE_NS > now)) {
            sweeping->claims.items[kept++] = *claim;
            continue;
        }
        VEC_FOREACH(path, &claim->paths) {
            unlinkat(claim->root, *path + 1, 0);
            free(*path);
        }
        VEC_DEINIT(&claim->paths);
        close_fd(&claim->root);
        close_fd(&claim->directory);
    }
    sweeping->claims.count = kept;
}

static void serve(struct sweeping *sweeping, int socket)
{
    for (uint64_t swept_ns = 0;;) {
        struct pollfd fds[] = {{socket, POLLIN, 0}, {sweeping->inotify, POLLIN, 0}};
        poll(fds, COUNT_OF(fds), sweeping->claims.count ? TICK_MS : -1);
        take_events(sweeping);
        uint32_t pid;
        if (fds[0].revents && read(socket, &pid, sizeof(pid)) != sizeof(pid))
            break;
        if (fds[0].revents)
            take_runtime(sweeping, pid, "");
        if (swept_ns + TICK_MS * NS_PER_MS < now_ns()) {
            sweep(sweeping, false);
            swept_ns = now_ns();
        }
    }
    sweep(sweeping, true);
}

static _Noreturn void become_sweeper(struct sweeping *sweeping, int socket, pid_t login_pid)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        (void)signal(endings[i], SIG_IGN);
    id_list open_now = {0};
    procfs_list(&open_now, "/proc/self/fd");
    struct login login = {.directory = -1};
    if (login_pid && (login_read(login_pid, &login) || !login_become(&login)))
        _exit(1);
    VEC_FOREACH(fd, &open_now) {
        if ((int)*fd != socket && (int)*fd != sweeping->inotify)
            close((int)*fd);
    }
    close_fd(&login.directory);
    prctl(PR_SET_NAME, "sonde-sweeper");
    if (chdir("/") == 0)
        serve(sweeping, socket);
    close(socket); /* first, since closing an inotify descriptor takes milliseconds */
    _exit(0);
}

void sweeper_start(struct sweeper *sweeper, pid_t login_pid)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    AUTO_CLOSE int inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    inotify_add_watch(inotify, "/tmp", IN_CREATE);
    struct sweeping sweeping = {.agent = getpid(), .inotify = inotify};
    pid_t pid = fork();
    if (pid == 0)
        become_sweeper(&sweeping, theirs, login_pid);
    if (pid > 0)
        *sweeper = (struct sweeper){pid, take_fd(&ours)};
}

void sweeper_tell(const struct sweeper *sweeper, uint32_t pid)
{
    if (sweeper->pid)
        send(sweeper->socket, &pid, sizeof(pid), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void sweeper_finish(struct sweeper *sweeper)
{
    if (!sweeper->pid)
        return;
    shutdown(sweeper->socket, SHUT_WR);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){sweeper->socket, POLLIN, 0}, 1, FINISH_MS));
    close(sweeper->socket);
    *sweeper = (struct sweeper){0};
}
