#include "agentd/session/places.h"

#include "agentd/host/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define LOGIND_CONFIG "/etc/systemd/logind.conf"

static int open_private(const char *path)
{
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return -1;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = EPERM;
    return status.st_uid == geteuid() && !(status.st_mode & 0077) ? take_fd(&fd) : -1;
}

static int open_under(const char *parent)
{
    AUTO_FREE char *path = xasprintf("%s/.sonde-%u", parent, geteuid());
    return open_private(path);
}

static bool is_under(const char *path, const char *parent)
{
    return parent && *parent && strncmp(path, parent, strlen(parent)) == 0 &&
           path[strlen(parent)] == '/';
}

/* At the last logout, logind removes the runtime directory, and with RemoveIPC shared memory. */
static struct places places_beside(int own, const char *path)
{
    bool passing = is_under(path, getenv("XDG_RUNTIME_DIR")) || is_under(path, "/run/user") ||
                   is_under(path, "/dev/shm");
    int lasting = passing ? open_under("/var/tmp") : -1;
    return (struct places){own, lasting >= 0 ? lasting : own};
}

struct places places_for_client(const char *directory)
{
    return places_beside(open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC), directory);
}

struct places places_for_agent(void)
{
    const char *parent = getenv("TMPDIR") ?: "";
    int own = *parent ? open_under(parent) : -1;
    if (own < 0)
        own = open_under(parent = "/tmp");
    AUTO_FREE char *inside = xasprintf("%s/", parent);
    return places_beside(own, inside);
}

const char *places_standing_path(void)
{
    return getenv("SONDE_STANDING_DIRECTORY") ?: "/var/lib/sonde";
}

struct error *places_make_standing(const char *path, int *fd)
{
    *fd = open_private(path);
    return *fd >= 0 ? NULL
                    : error_advise(error_errno("cannot keep sessions in %s", path),
                                   "it must be this user's own directory, with mode 700");
}

int places_open_standing(void)
{
    AUTO_CLOSE int fd = open(places_standing_path(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    bool mine = fstat(fd, &status) == 0 && (status.st_uid == geteuid() || geteuid() == 0);
    return mine ? take_fd(&fd) : -1;
}

/* The last setting counts. */
static void read_logind_file(const char *path, bool *kills)
{
    static const char key[] = "\nKillUserProcesses=";
    char text[16 * KIB];
    procfs_read(text, sizeof(text), "%s", path);
    for (const char *at = text; (at = strstr(at, key));) {
        at += strlen(key);
        *kills = *at == 'y' || *at == 't' || *at == '1' || strncmp(at, "on", 2) == 0;
    }
}

static bool logind_kills(void)
{
    bool kills = false;
    read_logind_file(LOGIND_CONFIG, &kills);
    struct dirent **entries = NULL;
    int count = scandirat(AT_FDCWD, LOGIND_CONFIG ".d", &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = xasprintf(LOGIND_CONFIG ".d/%s", entries[i]->d_name);
        read_logind_file(path, &kills);
        free(entries[i]);
    }
    free(entries);
    return kills;
}

/* Root is spared by default, but not inside another user's login. */
const char *places_logout_warning(void)
{
    char groups[4096];
    procfs_read(groups, sizeof(groups), "/proc/self/cgroup");
    if (!strstr(groups, "/session-") || strstr(groups, "/user-0.slice/") || !logind_kills())
        return NULL;
    return "systemd-logind there has KillUserProcesses=yes, so the session ends with this login; "
           "run `loginctl enable-linger` there, and use --via 'ssh HOST systemd-run --user --scope "
           "--quiet'";
}
