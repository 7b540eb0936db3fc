#include "agentd/space/binaries.h"

#include "agentd/space/memory_image.h"
#include "agentd/space/symbols.h"
#include "common/clock.h"
#include "common/io.h"

#include <elf.h>
#include <string.h>

#define MOST_IDLE 128
/* An open file keeps its disk space and its file system busy. */
#define LONGEST_IDLE_NS (30 * NS_PER_S)

static uint64_t file_key(uint64_t device, uint64_t inode)
{
    return (inode ^ device << 40 ^ device >> 24) & INT64_MAX;
}

struct binary *binaries_add(struct binaries *binaries, Pb__ModuleKind kind, const char *path,
                            int fd)
{
    struct binary *binary = NEW(struct binary);
    *binary = (struct binary){.number = ++binaries->last_number,
                              .kind = kind,
                              .path = xstrdup(path),
                              .fd = fd,
                              .references = 1};
    if (fd >= 0)
        fstat(fd, &binary->status);
    return binary;
}

struct binary *binaries_add_runtime(struct binaries *binaries, const char *name, uint64_t first)
{
    struct binary *binary = binaries_add(binaries, PB__MODULE_KIND__MODULE_KIND_RUNTIME, name, -1);
    binary->symbols = NEW(struct symbols);
    binary->symbols->end = first;
    return binary;
}

static void destroy(struct binaries *binaries, struct binary *binary)
{
    binaries->forget(binaries->context, binary);
    uint64_t key = file_key(binary->device, binary->inode);
    if (map_pointer(&binaries->files, key) == binary)
        map_remove(&binaries->files, key);
    close_fd(&binary->fd);
    symbols_destroy(binary->symbols);
    free(binary->path);
    free(binary);
}

/* The idle list holds a binary once, from its first release until a sweep finds it in use again. */
void binary_release(struct binaries *binaries, struct binary *binary)
{
    if (!binary || --binary->references)
        return;
    bool listed = binary->idle_since_ns;
    if (!listed && !(binary->inode && binary->fd >= 0)) {
        destroy(binaries, binary);
        return;
    }
    if (!listed)
        VEC_PUSH(&binaries->idle, binary);
    binary->idle_since_ns = now_ns();
    if (binaries->idle.count > 2 * MOST_IDLE)
        binaries_sweep(binaries, binary->idle_since_ns);
}

void binaries_sweep(struct binaries *binaries, uint64_t now)
{
    size_t kept = 0, count = binaries->idle.count;
    for (size_t i = 0; i < count; i++) {
        struct binary *binary = binaries->idle.items[i];
        if (binary->references)
            binary->idle_since_ns = 0;
        else if (count - i > MOST_IDLE || binary->idle_since_ns + LONGEST_IDLE_NS < now)
            destroy(binaries, binary);
        else
            binaries->idle.items[kept++] = binary;
    }
    binaries->idle.count = kept;
}

static struct binary *open_vdso(struct binaries *binaries, const struct mapped_file *file)
{
    struct binary **vdso = &binaries->vdso[file->region->start <= UINT32_MAX];
    if (!*vdso) {
        int fd = memory_image_of_vdso(file->tid, file->region, binaries->scratch);
        if (fd < 0)
            return NULL;
        *vdso = binaries_add(binaries, PB__MODULE_KIND__MODULE_KIND_ELF, "[vdso]", fd);
    }
    return binary_hold(*vdso);
}

static bool is_elf(int fd)
{
    char magic[SELFMAG];
    return read_all_at(fd, magic, sizeof(magic), 0) && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static bool is_shared_memory(const char *path)
{
    static const char *const prefixes[] = {"/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage", "["};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

static struct binary *open_file(struct binaries *binaries, const struct mapped_file *file)
{
    const struct region *region = file->region;
    const char *problem;
    AUTO_CLOSE int fd = mapped_file_open(file, &problem);
    /* Other files hold a JIT's code, perhaps among its data, and must not leave the target. */
    if (fd >= 0 ? !is_elf(fd) : is_shared_memory(region->path))
        return NULL;
    bool real = fd >= 0;
    if (!real)
        fd = memory_image_of_file(file->tid, region, binaries->scratch);

    AUTO_FREE char *path = region_plain_path(region);
    struct binary *binary =
        binaries_add(binaries, PB__MODULE_KIND__MODULE_KIND_ELF, path, take_fd(&fd));
    binary->problem = real ? NULL : problem;
    binary->device = region->device;
    binary->inode = region->inode;
    map_put(&binaries->files, file_key(region->device, region->inode))->pointer = binary;
    return binary;
}

/*
 * An inode that the agent holds open keeps its number. One that it does not hold is only sure to
 * while a process maps it, which is known of the mappings that were read from /proc just now.
 */
static bool still_is(const struct binary *binary, const struct mapped_file *file)
{
    if (binary->device != file->region->device || binary->inode != file->region->inode)
        return false;
    if (binary->problem)
        return binary->fd >= 0 && binary->references && !file->mapped_ns;
    return file_unchanged(binary->fd, &binary->status);
}

struct binary *binaries_open(struct binaries *binaries, const struct mapped_file *file)
{
    const struct region *region = file->region;
    if (strcmp(region->path, "[vdso]") == 0)
        return open_vdso(binaries, file);
    if (!region->inode)
        return NULL;
    struct binary *known = map_pointer(&binaries->files, file_key(region->device, region->inode));
    return known && still_is(known, file) ? binary_hold(known) : open_file(binaries, file);
}

void binaries_deinit(struct binaries *binaries)
{
    for (size_t i = 0; i < COUNT_OF(binaries->vdso); i++)
        binary_release(binaries, binaries->vdso[i]);
    binaries_sweep(binaries, UINT64_MAX);
    VEC_DEINIT(&binaries->idle);
    map_deinit(&binaries->files);
}
