#include "agentd/host/tracepoints.h"

#include "agentd/host/procfs.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <string.h>
#include <sys/syscall.h>

/* A mount that is attached nowhere: no one else sees it, and it ends with its descriptor. */
static int mount_privately(void)
{
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

static int open_tracefs(const char *root)
{
    static const char *const places[] = {"tracing", "debug/tracing"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        AUTO_FREE char *path = xasprintf("%s/sys/kernel/%s", root, places[i]);
        AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && faccessat(fd, "events", R_OK, 0) == 0)
            return take_fd(&fd);
    }
    return *root ? -1 : mount_privately();
}

static void offer(void *context, const char *system, const char *name)
{
    AUTO_FREE char *whole = xasprintf("%s:%s", system, name);
    if (strcmp(name, "enable") != 0 && strcmp(name, "filter") != 0)
        nearest_offer(context, whole);
}

struct error *tracepoint_find(const char *root, const char *name, uint64_t *id,
                              struct nearest *nearest)
{
    *id = 0;
    AUTO_CLOSE int tracefs = open_tracefs(root);
    if (tracefs < 0)
        return geteuid() ? error_new("tracepoints need root; add --sudo")
                         : error_new("tracepoints need tracefs; run `mount -t tracefs none "
                                     "/sys/kernel/tracing` there");
    AUTO_FREE char *events = xasprintf("/proc/self/fd/%d/events/", tracefs);
    int split = (int)strcspn(name, ":");
    char text[32];
    if (procfs_read(text, sizeof(text), "%s%.*s/%s/id", events, split, name, name + split + 1)) {
        *id = strtoull(text, NULL, 10);
        return NULL;
    }
    procfs_each_name(events, NULL, "", offer, nearest);
    return NULL;
}
