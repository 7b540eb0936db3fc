#include "agentd/engine/ptrace/proc_maps.h"

#include "common/clock.h"

#include <fcntl.h>

#define COST_ONE_IN 200

bool proc_maps_open(struct proc_maps *maps, uint32_t tid)
{
    if (maps->memory < 0) {
        AUTO_FREE char *path = xasprintf("/proc/%u/mem", tid);
        maps->memory = open(path, O_RDONLY | O_CLOEXEC);
    }
    return maps->memory >= 0;
}

struct reading {
    struct proc_maps *maps;
    struct map before;
    struct queue *queue;
    struct record record;
};

static uint64_t hash_region(const struct region *region)
{
    uint64_t hash = 0;
    const uint64_t parts[] = {region->start, region->end, region->offset, region->device,
                              region->inode};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        hash = (hash ^ hash >> 29 ^ parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return hash >> 1;
}

static void take_region(void *context, const struct region *region)
{
    struct reading *reading = context;
    if (region->writable)
        VEC_PUSH(&reading->maps->ends, region->end);
    if (!region->executable)
        return;
    uint64_t hash = hash_region(region);
    map_put(&reading->maps->code, hash);
    if (map_find(&reading->before, hash))
        return;
    size_t path_size = strlen(region->path) + 1;
    reading->record.map.region = *region;
    queue_open(reading->queue);
    struct record *added = queue_add(reading->queue, &reading->record, path_size);
    if (added)
        memcpy(record_tail(added), region->path, path_size);
    queue_close(reading->queue);
}

/*
 * A thread cannot reach new code without a page fault, unless another has been there first. After
 * one, a change in the amount of code is a sure sign. But a library can also take the place of
 * another of the same size.
 */
void proc_maps_refresh(struct proc_maps *maps, struct queue *queue, uint32_t pid, uint32_t tid,
                       uint64_t faults)
{
    if (maps->code.count && faults == maps->faults)
        return;
    char status[STATUS_SIZE];
    procfs_read(status, sizeof(status), "/proc/%u/task/%u/status", pid, tid);
    uint64_t now = now_ns();
    uint64_t code_kib =
        procfs_field_number(status, "VmExe:") + procfs_field_number(status, "VmLib:");
    if (maps->code.count && code_kib == maps->code_kib && now < maps->affordable_at)
        return;

    uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct reading reading = {
        maps, maps->code, queue, {.type = RECORD_MAP, .pid = pid, .tid = tid, .time_ns = now}};
    maps->code = (struct map){0};
    maps->ends.count = 0;
    procfs_each_region(tid, take_region, &reading);
    map_deinit(&reading.before);
    maps->code_kib = code_kib;
    maps->faults = faults;
    maps->affordable_at = now + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before) * COST_ONE_IN;
}

size_t proc_maps_read_stack(const struct proc_maps *maps, uint64_t sp, void *to, size_t size)
{
    size_t low = 0, high = maps->ends.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (maps->ends.items[middle] <= sp)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < maps->ends.count)
        size = MIN(size, maps->ends.items[low] - sp);
    ssize_t got = pread(maps->memory, to, size, (off_t)sp);
    return (size_t)MAX(got, 0);
}

void proc_maps_deinit(struct proc_maps *maps)
{
    close_fd(&maps->memory);
    map_deinit(&maps->code);
    VEC_DEINIT(&maps->ends);
}
