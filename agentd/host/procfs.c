#include "agentd/host/procfs.h"

#include "common/clock.h"
#include "common/map.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000

#define FORMAT_PATH(format)                                                                        \
    char path[PATH_MAX];                                                                           \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    (void)vsnprintf(path, sizeof(path), format, arguments);                                        \
    va_end(arguments)

bool procfs_read(char *text, size_t size, const char *path_format, ...)
{
    FORMAT_PATH(path_format);
    AUTO_CLOSE int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);
    size_t length = (size_t)MAX(got, 0);
    text[length && text[length - 1] == '\n' ? length - 1 : length] = '\0';
    return got >= 0;
}

long procfs_number(const char *path, long fallback)
{
    char text[32];
    return procfs_read(text, sizeof(text), "%s", path) ? strtol(text, NULL, 10) : fallback;
}

const char *procfs_field(const char *text, const char *key)
{
    for (const char *at = strstr(text, key); at; at = strstr(at + 1, key)) {
        const char *value = at + strlen(key);
        if (at == text || at[-1] == '\n')
            return value + strspn(value, " \t:");
    }
    return NULL;
}

uint64_t procfs_field_number(const char *text, const char *key)
{
    const char *value = procfs_field(text, key);
    return value ? strtoull(value, NULL, 10) : 0;
}

void procfs_list(id_list *ids, const char *path_format, ...)
{
    FORMAT_PATH(path_format);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (struct dirent *entry; (entry = readdir(directory));) {
        uint32_t id = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (id)
            VEC_PUSH(ids, id);
    }
    closedir(directory);
}

static const char *next_name(DIR *directory)
{
    const struct dirent *entry = NULL;
    while (directory && (entry = readdir(directory)) && *entry->d_name == '.')
        continue;
    if (directory && !entry)
        closedir(directory);
    return entry ? entry->d_name : NULL;
}

void procfs_each_name(const char *base, const char *group, const char *folder,
                      grouped_name_fn *each, void *context)
{
    DIR *groups = opendir(base);
    for (const char *found; (found = next_name(groups));) {
        AUTO_FREE char *path = xasprintf("%s/%s/%s", base, found, folder);
        DIR *names = !group || strcmp(group, found) == 0 ? opendir(path) : NULL;
        for (const char *name; (name = next_name(names));)
            each(context, found, name);
    }
}

void procfs_parse_cpus(const char *text, id_list *cpus)
{
    for (char *at = (char *)text; *at >= '0' && *at <= '9'; at += *at == ',') {
        uint32_t first = (uint32_t)strtoul(at, &at, 10);
        uint32_t last = *at == '-' ? (uint32_t)strtoul(at + 1, &at, 10) : first;
        for (uint32_t cpu = first; cpu <= MIN(last, UINT16_MAX); cpu++)
            VEC_PUSH(cpus, cpu);
    }
}

bool id_list_has(const id_list *ids, uint32_t id)
{
    VEC_FOREACH(other, ids) {
        if (*other == id)
            return true;
    }
    return false;
}

bool procfs_task_stat(uint32_t pid, uint32_t tid, struct task_stat *stat)
{
    char text[1024];
    procfs_read(text, sizeof(text), "/proc/%u/task/%u/stat", pid, tid);
    /* The name can hold anything, parentheses too. */
    const char *name = strchr(text, '(');
    char *at = strrchr(text, ')');
    if (!name || !at || at < name || strlen(at) < 4)
        return false;
    *stat = (struct task_stat){.state = at[2]};
    memcpy(stat->name, name + 1, MIN((size_t)(at - name - 1), sizeof(stat->name) - 1));
    at += 3;
    uint64_t field[40]; /* numbered as in proc(5) */
    for (size_t i = 4; i < COUNT_OF(field); i++)
        field[i] = strtoull(at, &at, 10);
    uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
    stat->parent = (uint32_t)field[4];
    stat->user_ns = field[14] * tick_ns;
    stat->system_ns = field[15] * tick_ns;
    stat->threads = (uint32_t)field[20];
    stat->start_ticks = field[22];
    stat->stack_top = field[28];
    stat->stack_pointer = field[29];
    stat->faults = field[10] + field[12];
    stat->program = field[28] ? field[28] ^ field[26] << 8 ^ field[27] << 16 : 0;
    stat->exit_signal = (int)field[38];
    stat->cpu = (uint32_t)field[39];
    stat->kernel_thread = field[9] & PF_KTHREAD;
    stat->exiting = field[9] & PF_EXITING;
    stat->forked = field[9] & PF_FORKNOEXEC;
    return true;
}

void procfs_parse_times(const char *text, struct task_times *times)
{
    char *at = (char *)text;
    times->running_ns = strtoull(at, &at, 10);
    times->runnable_ns = strtoull(at, &at, 10);
    times->turns = strtoull(at, &at, 10);
}

uint32_t procfs_own_id(uint32_t pid, uint32_t tid)
{
    char status[STATUS_SIZE];
    procfs_read(status, sizeof(status), "/proc/%u/task/%u/status", pid, tid);
    const char *ids = procfs_field(status, "NSpid:");
    const char *last = ids ? memrchr(ids, '\t', strcspn(ids, "\n")) : NULL;
    return last ? (uint32_t)strtoul(last, NULL, 10) : tid;
}

bool procfs_task_times(uint32_t pid, uint32_t tid, struct task_times *times)
{
    char text[80];
    procfs_read(text, sizeof(text), "/proc/%u/task/%u/schedstat", pid, tid);
    procfs_parse_times(text, times);
    if (times->running_ns)
        return true;
    /* Some kernels lack that file, or print zeroes in it while scheduler statistics are off. */
    struct task_stat stat;
    if (!procfs_task_stat(pid, tid, &stat))
        return false;
    times->running_ns = stat.user_ns + stat.system_ns;
    return true;
}

uint64_t procfs_process_cpu_ns(uint32_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid((pid_t)pid, &clock) == 0 ? clock_ns(clock) : 0;
}

void procfs_add_descendants(id_list *pids)
{
    id_list all = {0};
    procfs_list(&all, "/proc");
    /* Each parent's children form a list: `youngest` leads to one, and `elder` on to the rest. */
    struct map youngest = {0};
    AUTO_FREE size_t *elder = xcalloc(all.count, sizeof(*elder));
    struct map listed = {0};
    VEC_FOREACH(pid, pids)
        map_put(&listed, *pid);
    map_put(&listed, (uint32_t)getpid());
    map_put(&listed, (uint32_t)getppid());
    for (size_t i = 0; i < all.count; i++) {
        struct task_stat stat;
        if (map_find(&listed, all.items[i]) || !procfs_task_stat(all.items[i], all.items[i], &stat))
            continue;
        struct map_slot *slot = map_put(&youngest, stat.parent);
        elder[i] = slot->number;
        slot->number = i + 1;
    }
    for (size_t i = 0; i < pids->count; i++) {
        const struct map_slot *slot = map_find(&youngest, pids->items[i]);
        for (size_t child = slot ? slot->number : 0; child; child = elder[child - 1])
            VEC_PUSH(pids, all.items[child - 1]);
    }
    map_deinit(&listed);
    map_deinit(&youngest);
    VEC_DEINIT(&all);
}

static bool parse_region(char *line, struct region *region)
{
    char *at = line;
    region->start = strtoull(at, &at, 16);
    if (*at != '-')
        return false;
    region->end = strtoull(at + 1, &at, 16);
    if (strlen(at) < sizeof(" rwxp"))
        return false;
    region->writable = at[2] == 'w';
    region->executable = at[3] == 'x';
    region->offset = strtoull(at + 5, &at, 16);
    unsigned major = (unsigned)strtoul(at, &at, 16);
    unsigned minor = (unsigned)strtoul(at + (*at == ':'), &at, 16);
    region->device = makedev(major, minor);
    region->inode = strtoull(at, &at, 10);
    at[strcspn(at, "\n")] = '\0';
    region->path = at + strspn(at, " ");
    return true;
}

bool procfs_each_region(uint32_t tid, region_fn *each, void *context)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/maps", tid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return false;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    bool any = false;
    for (struct region region;
         getline(&line, &capacity, maps) > 0 && parse_region(line, &region);) {
        each(context, &region);
        any = true;
    }
    (void)fclose(maps);
    return any;
}
