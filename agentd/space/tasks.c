#include "agentd/space/tasks.h"

#include <string.h>

/* A JIT that flips pages between writable and executable can cut its memory into this many. */
#define MOST_MAPPINGS 16384

static void set_name(char *name, const char *text)
{
    *(char *)mempcpy(name, text, strnlen(text, TASK_NAME_SIZE - 1)) = '\0';
}

static void forget_mappings(struct tasks *tasks, struct process *process)
{
    if (tasks->observer.ended)
        tasks->observer.ended(tasks->observer.context, process);
    address_space_clear(&process->space, tasks->binaries);
    binary_release(tasks->binaries, TAKE(process->anonymous));
    process->stale = false;
}

static void add_mapping(struct tasks *tasks, struct process *process,
                        const struct mapped_file *file)
{
    const struct region *region = file->region;
    if (!region->executable || region->start >= region->end)
        return;
    if (tasks->mapped)
        tasks->mapped(tasks->context, process->space.pid, file->tid, region);
    struct mapping mapping = {region->start, region->end, region->offset,
                              binaries_open(tasks->binaries, file)};
    if (!region->inode) /* for the vDSO, old kernels report its address */
        mapping.offset = 0;
    if (!mapping.binary) {
        if (!process->anonymous)
            process->anonymous = binaries_add(
                tasks->binaries, PB__MODULE_KIND__MODULE_KIND_ANONYMOUS, "[anonymous]", -1);
        mapping.binary = binary_hold(process->anonymous);
        mapping.offset = region->start;
    }
    const struct mapping *known = address_space_find(&process->space, region->start);
    if (known && mapping.binary == process->anonymous && known->binary == mapping.binary &&
        known->end >= region->end)
        binary_release(tasks->binaries, mapping.binary);
    else
        address_space_map(&process->space, tasks->binaries, mapping);
    if (tasks->observer.mapped)
        tasks->observer.mapped(tasks->observer.context, process, file->tid, &mapping, region);
}

struct reading {
    struct tasks *tasks;
    struct process *process;
    uint32_t tid;
};

static void add_region(void *context, const struct region *region)
{
    struct reading *reading = context;
    add_mapping(reading->tasks, reading->process,
                &(struct mapped_file){.tid = reading->tid, .region = region});
}

/* If the process has gone it is left with none: the old ones might give wrong names. */
static void refresh(struct tasks *tasks, struct process *process, uint32_t tid)
{
    if (!process->stale)
        return;
    struct address_space old = process->space;
    process->space = (struct address_space){.pid = old.pid};
    process->stale = !procfs_each_region(tid, add_region, &(struct reading){tasks, process, tid}) &&
                     tid == old.pid && process->living > 1; /* its leader has exited */
    address_space_clear(&old, tasks->binaries);
    if (tasks->observer.reread)
        tasks->observer.reread(tasks->observer.context, process, tid);

    char name[TASK_NAME_SIZE + 1];
    if (procfs_read(name, sizeof(name), "/proc/%u/comm", old.pid) &&
        strcmp(name, process->name) != 0) {
        set_name(process->name, name);
        process->renames++;
    }
}

static struct process *add_process(struct tasks *tasks, uint32_t pid)
{
    struct process *process = NEW(struct process);
    *process = (struct process){.space.pid = pid, .stale = true};
    map_put(&tasks->processes, pid)->pointer = process;
    return process;
}

void tasks_add_root(struct tasks *tasks, uint32_t pid, bool launched)
{
    struct process *process = add_process(tasks, pid);
    process->root = true;
    process->stale = !launched;
}

void tasks_preview_root(struct tasks *tasks, uint32_t pid)
{
    struct process *process = map_pointer(&tasks->processes, pid);
    refresh(tasks, process, pid);
    process->stale = true;
}

void tasks_mark_exited(struct tasks *tasks, struct thread *thread)
{
    if (thread->exited)
        return;
    thread->exited = true;
    tasks->living_roots -= --thread->process->living == 0 && thread->process->root;
    VEC_PUSH(&tasks->exited, thread);
}

static struct thread *add_thread(struct tasks *tasks, struct process *process, uint32_t tid)
{
    struct map_slot *slot = map_put(&tasks->threads, tid);
    if (slot->pointer)
        tasks_mark_exited(tasks, slot->pointer);
    struct thread *thread = slot->pointer = NEW(struct thread);
    *thread = (struct thread){.process = process, .tid = tid, .serial = ++tasks->last_serial};
    process->threads++;
    tasks->living_roots += process->living++ == 0 && process->root;
    return thread;
}

static struct thread *find_thread(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct thread *thread = map_pointer(&tasks->threads, tid);
    if (thread && thread->process->space.pid == pid)
        return thread;
    struct process *process = map_pointer(&tasks->processes, pid);
    return add_thread(tasks, process ? process : add_process(tasks, pid), tid);
}

void tasks_name(struct thread *thread)
{
    if (*thread->name)
        return;
    char name[TASK_NAME_SIZE + 1];
    procfs_read(name, sizeof(name), "/proc/%u/task/%u/comm", thread->process->space.pid,
                thread->tid);
    set_name(thread->name, *name ? name : *thread->process->name ? thread->process->name : "?");
}

void tasks_distrust(struct tasks *tasks)
{
    MAP_FOREACH(slot, &tasks->threads) {
        struct thread *thread = slot->pointer;
        char name[TASK_NAME_SIZE + 1];
        thread->process->stale = true;
        if (*thread->name && procfs_read(name, sizeof(name), "/proc/%u/comm", thread->tid) &&
            strcmp(name, thread->name) != 0) {
            set_name(thread->name, name);
            thread->renames++;
            thread->samples = 0;
        }
    }
}

struct thread *tasks_sampled(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct thread *thread = find_thread(tasks, pid, tid);
    refresh(tasks, thread->process, tid);
    tasks_name(thread);
    return thread;
}

static void apply_fork(struct tasks *tasks, const struct record *record)
{
    struct thread *parent = find_thread(tasks, record->fork.parent_pid, record->fork.parent_tid);
    struct process *process = parent->process;
    tasks_name(parent);
    if (record->pid != record->fork.parent_pid) {
        refresh(tasks, parent->process, parent->tid);
        process = add_process(tasks, record->pid);
        address_space_copy(&process->space, &parent->process->space);
        process->stale = parent->process->stale;
        set_name(process->name, parent->name);
        if (tasks->observer.forked)
            tasks->observer.forked(tasks->observer.context, process, parent->process);
    }
    struct thread *thread = add_thread(tasks, process, record->tid);
    set_name(thread->name, parent->name);
    thread->account.based = true;
}

static void apply_name(struct tasks *tasks, const struct record *record)
{
    struct thread *thread = find_thread(tasks, record->pid, record->tid);
    struct process *process = thread->process;
    if (record->name.exec) {
        if (thread->exited) /* another thread has called exec, and takes the leader's id */
            thread = add_thread(tasks, process, record->tid);
        forget_mappings(tasks, process);
        thread->in_exec = true;
    }
    free(TAKE(thread->title));
    thread->title_due_ns = 0;
    set_name(thread->name, record->name.text);
    thread->renames++;
    if (record->pid == record->tid) {
        set_name(process->name, record->name.text);
        process->renames++;
    }
}

static void apply_map(struct tasks *tasks, const struct record *record)
{
    struct process *process = find_thread(tasks, record->pid, record->tid)->process;
    /* Nothing reports an unmapping, so dead ranges pile up until the maps are read again. */
    process->stale |= process->space.mappings.count % MOST_MAPPINGS == MOST_MAPPINGS - 1;
    refresh(tasks, process, record->tid);
    struct region region = record->map.region;
    region.path = record_tail(record);
    add_mapping(
        tasks, process,
        &(struct mapped_file){record->tid, &region, record->map.generation, record->time_ns});
}

void tasks_apply(struct tasks *tasks, const struct record *record)
{
    struct thread *known = map_pointer(&tasks->threads, record->tid);
    switch (record->type) {
    case RECORD_FOUND:
        if (!known)
            known = find_thread(tasks, record->pid, record->tid);
        if (!tasks->lazy)
            refresh(tasks, known->process, record->tid);
        break;
    case RECORD_FORK:
        apply_fork(tasks, record);
        break;
    case RECORD_NAME:
        apply_name(tasks, record);
        break;
    case RECORD_MAP:
        apply_map(tasks, record);
        break;
    case RECORD_EXIT:
        tasks_mark_exited(tasks, find_thread(tasks, record->pid, record->tid));
        break;
    case RECORD_RAN:
        if (known)
            known->account.ran_ns = record->ran_ns;
        break;
    case RECORD_LOSS:
        if (record->loss.definitions) {
            MAP_FOREACH(slot, &tasks->processes)
                ((struct process *)slot->pointer)->stale = true;
        }
        break;
    default:
        break;
    }
}

static void destroy_process(struct tasks *tasks, struct process *process)
{
    forget_mappings(tasks, process);
    free(process);
}

void tasks_retire(struct tasks *tasks, struct thread *thread)
{
    struct process *process = thread->process;
    if (map_pointer(&tasks->threads, thread->tid) == thread)
        map_remove(&tasks->threads, thread->tid);
    free(thread->title);
    free(thread);
    if (--process->threads)
        return;
    if (map_pointer(&tasks->processes, process->space.pid) == process)
        map_remove(&tasks->processes, process->space.pid);
    destroy_process(tasks, process);
}

void tasks_list(const struct tasks *tasks, bool ended, id_list *pids)
{
    MAP_FOREACH(slot, &tasks->processes) {
        const struct process *process = slot->pointer;
        if (process->living || ended)
            VEC_PUSH(pids, process->space.pid);
    }
}

const struct process *tasks_survivor(const struct tasks *tasks)
{
    const struct process *first = NULL;
    MAP_FOREACH(slot, &tasks->processes) {
        const struct process *process = slot->pointer;
        if (process->living && !process->root && (!first || process->space.pid < first->space.pid))
            first = process;
    }
    return first;
}

void tasks_deinit(struct tasks *tasks)
{
    MAP_FOREACH(slot, &tasks->threads)
        tasks_mark_exited(tasks, slot->pointer);
    VEC_FOREACH(thread, &tasks->exited)
        tasks_retire(tasks, *thread);
    MAP_FOREACH(slot, &tasks->processes)
        destroy_process(tasks, slot->pointer);
    VEC_DEINIT(&tasks->exited);
    map_deinit(&tasks->threads);
    map_deinit(&tasks->processes);
}
