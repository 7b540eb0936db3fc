#include "agentd/runtime/python/captures.h"

#include "agentd/engine/look.h"
#include "agentd/host/procfs.h"
#include "common/clock.h"

#include <pthread.h>

#define LONGEST_SPIN_NS (100 * NS_PER_US)
/* What nobody has claimed by then belongs to a record that was dropped. */
#define UNCLAIMED_NS (3 * NS_PER_S)
#define MOST_FRAMES (256 * KIB)

struct python_process {
    unsigned references;
    uint64_t adopted_ns; /* 0 once the main thread has added it */

    pthread_mutex_t lock; /* for the rest */
    struct python_reader reader;
    struct map stacks;
    size_t frames;
    uint64_t swept_ns;
};

static struct {
    pthread_mutex_t lock;
    struct map processes;
    uint32_t strangers[1024]; /* pids that were asked about and are not Python */
} all = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A sampled thread runs on as soon as its captor sleeps. */
static bool lock_for(pthread_mutex_t *lock, const struct moment *moment)
{
    if (!moment || !moment->deadline_ns)
        return pthread_mutex_lock(lock) == 0;
    for (uint64_t since_ns = 0; pthread_mutex_trylock(lock) != 0;) {
        since_ns = since_ns ?: now_ns();
        if (now_ns() > since_ns + LONGEST_SPIN_NS)
            return false;
    }
    return true;
}

static void release(struct python_process **held)
{
    struct python_process *process = TAKE(*held);
    if (!process || __atomic_sub_fetch(&process->references, 1, __ATOMIC_ACQ_REL))
        return;
    MAP_FOREACH(slot, &process->stacks)
        python_stack_release(&(struct python_stack *){slot->pointer});
    map_deinit(&process->stacks);
    reader_deinit(&process->reader);
    free(process);
}

static struct python_process *hold(struct python_process *process)
{
    if (process)
        __atomic_add_fetch(&process->references, 1, __ATOMIC_RELAXED);
    return process;
}

static struct python_process *find(uint32_t pid, const struct moment *moment)
{
    if (!lock_for(&all.lock, moment))
        return NULL;
    struct python_process *process = hold(map_pointer(&all.processes, pid));
    pthread_mutex_unlock(&all.lock);
    return process;
}

/* With the lock held. */
static struct python_process *put(uint32_t pid, const struct python_image *image)
{
    struct map_slot *slot = map_put(&all.processes, pid);
    struct python_process *process = slot->pointer;
    if (process && process->reader.image.base == image->base &&
        process->reader.image.binary == image->binary)
        return process;
    release(&process);
    process = slot->pointer = NEW(struct python_process);
    *process = (struct python_process){.references = 1,
                                       .adopted_ns = now_ns(),
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .reader.image = *image};
    return process;
}

void captures_add(uint32_t pid, const struct python_image *image)
{
    pthread_mutex_lock(&all.lock);
    put(pid, image)->adopted_ns = 0;
    pthread_mutex_unlock(&all.lock);
}

void captures_remove(uint32_t pid)
{
    pthread_mutex_lock(&all.lock);
    AUTO(release) struct python_process *process = map_pointer(&all.processes, pid);
    map_remove(&all.processes, pid);
    pthread_mutex_unlock(&all.lock);
}

/* With the lock held. One for each adoption keeps their number down. */
static void disown_one(void)
{
    uint64_t now = now_ns();
    MAP_FOREACH(slot, &all.processes) {
        struct python_process *process = slot->pointer;
        if (process->adopted_ns && process->adopted_ns + UNCLAIMED_NS < now) {
            map_remove(&all.processes, map_key(slot));
            release(&process);
            return;
        }
    }
}

/* The main thread hears of a fork too late for a child's first samples. */
static struct python_process *adopt(const struct moment *moment)
{
    uint32_t *stranger = &all.strangers[moment->pid % COUNT_OF(all.strangers)];
    struct task_stat stat;
    if (__atomic_exchange_n(stranger, moment->pid, __ATOMIC_RELAXED) == moment->pid ||
        !procfs_task_stat(moment->pid, moment->pid, &stat))
        return NULL;
    AUTO(release) struct python_process *parent = find(stat.parent, moment);
    const struct python_image *image = parent ? &parent->reader.image : NULL;
    uint8_t bytes[sizeof(image->loop_bytes)] = {0};
    if (!image ||
        !memory_peek(moment->tid, image->base + image->loop.start, bytes, sizeof(bytes)) ||
        memcmp(bytes, image->loop_bytes, sizeof(bytes)) != 0 || !lock_for(&all.lock, moment))
        return NULL;
    disown_one();
    struct python_process *child =
        hold(map_pointer(&all.processes, moment->pid) ?: put(moment->pid, image));
    pthread_mutex_unlock(&all.lock);
    return child;
}

static uint64_t key_of(uint32_t tid, uint64_t time_ns)
{
    return (time_ns ^ (uint64_t)tid << 40) & INT64_MAX;
}

static struct python_stack *withdraw(struct python_process *process, uint64_t key)
{
    struct python_stack *stack = map_pointer(&process->stacks, key);
    map_remove(&process->stacks, key);
    process->frames -= stack ? stack->count + 1 : 0;
    return stack;
}

static void sweep(struct python_process *process, uint64_t now)
{
    VEC(uint64_t) stale = {0};
    MAP_FOREACH(slot, &process->stacks) {
        if (((struct python_stack *)slot->pointer)->time_ns + UNCLAIMED_NS < now)
            VEC_PUSH(&stale, map_key(slot));
    }
    VEC_FOREACH(key, &stale)
        python_stack_release(&(struct python_stack *){withdraw(process, *key)});
    VEC_DEINIT(&stale);
    process->swept_ns = now;
}

void captures_take(const struct moment *moment)
{
    bool is_late = moment->deadline_ns && now_ns() > moment->deadline_ns;
    AUTO(release)
    struct python_process *process = is_late ? NULL : find(moment->pid, moment) ?: adopt(moment);
    if (!process || !lock_for(&process->lock, moment))
        return;
    AUTO(python_stack_release)
    struct python_stack *stack =
        process->frames < MOST_FRAMES ? reader_read(&process->reader, moment) : NULL;
    if (stack && (!moment->turns || look_turns(moment->pid, moment->tid) == moment->turns)) {
        uint64_t key = key_of(moment->tid, moment->time_ns);
        python_stack_release(&(struct python_stack *){withdraw(process, key)});
        process->frames += stack->count + 1;
        map_put(&process->stacks, key)->pointer = TAKE(stack);
    }
    if (moment->time_ns > process->swept_ns + UNCLAIMED_NS)
        sweep(process, moment->time_ns);
    pthread_mutex_unlock(&process->lock);
}

struct python_stack *captures_claim(uint32_t pid, uint32_t tid, uint64_t time_ns)
{
    AUTO(release) struct python_process *process = find(pid, NULL);
    if (!process)
        return NULL;
    pthread_mutex_lock(&process->lock);
    struct python_stack *stack = withdraw(process, key_of(tid, time_ns));
    pthread_mutex_unlock(&process->lock);
    if (stack && (stack->tid != tid || stack->time_ns != time_ns))
        python_stack_release(&stack);
    return stack;
}
