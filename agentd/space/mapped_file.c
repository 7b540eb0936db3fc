#include "agentd/space/mapped_file.h"

#include "common/clock.h"
#include "common/io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define DELETED " (deleted)"

char *region_plain_path(const struct region *region)
{
    size_t length = strlen(region->path), suffix = strlen(DELETED);
    bool deleted = length > suffix && strcmp(region->path + length - suffix, DELETED) == 0;
    return xstrndup(region->path, deleted ? length - suffix : length);
}

bool file_unchanged(int fd, const struct stat *before)
{
    struct stat now;
    return fstat(fd, &now) == 0 && now.st_size == before->st_size &&
           timespec_ns(now.st_mtim) == timespec_ns(before->st_mtim);
}

static void match_start(void *context, const struct region *region)
{
    struct region *wanted = context;
    if (region->start == wanted->start)
        *wanted = *region;
}

/*
 * On btrfs and overlayfs, stat gives other numbers than a mapping does. Mapping the file here shows
 * the ones that can be compared.
 */
static bool maps_as(int fd, const struct region *region)
{
    void *memory = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    struct region own = {.start = (uintptr_t)memory};
    procfs_each_region((uint32_t)getpid(), match_start, &own);
    munmap(memory, 1);
    return own.device == region->device && own.inode == region->inode;
}

static bool same_inode(int fd, const struct stat *status, const struct mapped_file *file)
{
    const struct region *region = file->region;
    if (status->st_dev != region->device || status->st_ino != region->inode)
        return maps_as(fd, region);
    long generation = 0;
    return !file->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
           (uint32_t)generation == (uint32_t)file->generation;
}

/* Once the process lets go, its file can be overwritten, or its inode number given to another. */
static bool written_since(const struct stat *status, uint64_t mapped_ns)
{
    uint64_t now = clock_ns(CLOCK_REALTIME), then = now - (now_ns() - mapped_ns);
    uint64_t changed = timespec_ns(status->st_ctim);
    return mapped_ns && changed > then && changed <= now;
}

int mapped_file_open(const struct mapped_file *file, const char **problem)
{
    const struct region *region = file->region;
    AUTO_FREE char *path = region_plain_path(region);
    AUTO_FREE char *in_root = xasprintf("/proc/%u/root%s", file->tid, path);
    AUTO_FREE char *program = xasprintf("/proc/%u/exe", file->tid);
    AUTO_FREE char *by_range =
        xasprintf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, file->tid, region->start, region->end);
    const char *const ways[] = {in_root, program, by_range, path};

    *problem = "it was deleted or replaced before it could be opened";
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        bool by_name = ways[i] == in_root || ways[i] == path;
        AUTO_CLOSE int fd = open_regular(AT_FDCWD, ways[i]);
        struct stat status;
        if (fd < 0 && ways[i] == path && errno == EACCES)
            *problem = "this user may not read it";
        if (fd < 0 && errno == EMFILE)
            *problem = "the agent ran out of descriptors";
        if (fd >= 0 && fstat(fd, &status) == 0 && same_inode(fd, &status, file) &&
            !(by_name && written_since(&status, file->mapped_ns)))
            return take_fd(&fd);
    }
    return -1;
}
