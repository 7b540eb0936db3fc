#include "agentd/serve/tasks/task_reader.h"

#include "common/clock.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

struct follower {
    struct sonde_slot *slot;
    uint32_t owner; /* the thread's id as the program knows it */
    /* Copies, since a thread can be retired before its slot is read. With no serial: left out. */
    struct thread thread;
    struct process process;
    bool gone;
    uint64_t tail, mark, tallied, unplaced;
    struct sonde_tally *tallies; /* as last read */
    VEC(uint64_t) sample_times;
};

static uint64_t namespace_of(uint32_t tid)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/ns/pid", tid);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static uint32_t inner_id(struct task_reader *reader, const struct thread *thread)
{
    struct map_slot *known = map_find(&reader->inner_ids, thread->serial);
    if (known)
        return (uint32_t)known->number;
    char status[STATUS_SIZE] = "";
    if (namespace_of(thread->tid) == reader->foreign_namespace)
        procfs_read(status, sizeof(status), "/proc/%u/status", thread->tid);
    uint64_t id = 0;
    const char *ids = procfs_field(status, "NSpid:");
    for (char *end; ids && *ids >= '0' && *ids <= '9'; ids = end + (*end == '\t'))
        id = strtoul(ids, &end, 10);
    if (reader->inner_ids.count > 2 * reader->sink->tasks->threads.count)
        map_deinit(&reader->inner_ids);
    return (uint32_t)(map_put(&reader->inner_ids, thread->serial)->number = id);
}

static struct thread *find_thread(struct task_reader *reader, const struct follower *follower)
{
    const struct map *threads = &reader->sink->tasks->threads;
    if (!reader->foreign_namespace)
        return map_pointer(threads, follower->owner);
    if (follower->thread.serial)
        return map_pointer(threads, follower->thread.tid);
    MAP_FOREACH(slot, threads) {
        if (inner_id(reader, slot->pointer) == follower->owner)
            return slot->pointer;
    }
    return NULL;
}

/* An engine that polls, or one that is paused, may never hear of a thread. */
static void identify(struct task_reader *reader, struct follower *follower)
{
    struct tasks *tasks = reader->sink->tasks;
    struct thread *thread = find_thread(reader, follower), *copy = &follower->thread;
    if (thread) {
        tasks_name(thread);
        *copy = *thread;
        follower->process = *thread->process;
        follower->gone = thread->exited;
    } else if (reader->foreign_namespace) {
        follower->gone = copy->serial || !SONDE_LOAD(follower->slot->depth);
    } else {
        uint32_t pid = SONDE_LOAD(follower->slot->pid);
        const struct process *process = map_pointer(&tasks->processes, pid);
        follower->gone = kill((pid_t)(follower->owner & INT32_MAX), 0) < 0 && errno == ESRCH;
        if (!copy->serial && (process || reader->takes_all)) {
            follower->process = process ? *process : (struct process){.space.pid = pid};
            *copy = (struct thread){.process = &follower->process,
                                    .tid = follower->owner,
                                    .serial = ++tasks->last_serial};
            tasks_name(copy);
        }
    }
    copy->process = &follower->process;
    if (copy->serial)
        map_put(&reader->by_tid, copy->tid)->pointer = follower;
}

/* False if no thread has ever written. */
static bool find_followers(struct task_reader *reader)
{
    struct sonde_area *shared = reader->area->shared;
    if (!reader->followers && !SONDE_LOAD(shared->head.claims))
        return false;
    if (!reader->followers)
        reader->followers = xcalloc(SONDE_THREADS, sizeof(*reader->followers));
    for (size_t i = 0; i < SONDE_THREADS; i++) {
        uint32_t owner = SONDE_LOAD(shared->owners[i]);
        if (owner && !reader->followers[i] && SONDE_LOAD(shared->slots[i].pid)) {
            reader->followers[i] = NEW(struct follower);
            *reader->followers[i] = (struct follower){.slot = &shared->slots[i], .owner = owner};
        }
    }
    return true;
}

void task_reader_init(struct task_reader *reader)
{
    uint64_t theirs = reader->pid ? namespace_of(reader->pid) : 0;
    if (theirs && theirs != namespace_of((uint32_t)getpid()))
        reader->foreign_namespace = theirs;
}

void task_reader_mark(struct task_reader *reader)
{
    reader->marked_ns = now_ns();
    if (!find_followers(reader))
        return;
    for (size_t i = 0; i < SONDE_THREADS; i++) {
        if (reader->followers[i])
            reader->followers[i]->mark = SONDE_LOAD(reader->followers[i]->slot->head);
    }
}

/* A look at a blocked thread can come ahead of the samples before it. */
static void add_sample(struct follower *follower, uint64_t time_ns)
{
    VEC_PUSH(&follower->sample_times, time_ns);
    uint64_t *times = follower->sample_times.items;
    size_t at = follower->sample_times.count - 1;
    for (; at > 0 && times[at - 1] > time_ns; at--)
        times[at] = times[at - 1];
    times[at] = time_ns;
}

void task_reader_show(struct task_reader *reader, const struct sample_time *samples, size_t count)
{
    if (!find_followers(reader))
        return;
    for (size_t i = 0; i < SONDE_THREADS; i++) {
        if (reader->followers[i])
            identify(reader, reader->followers[i]);
    }
    for (size_t i = 0; i < count; i++) {
        struct follower *follower = map_pointer(&reader->by_tid, samples[i].tid);
        if (follower)
            add_sample(follower, samples[i].time_ns);
    }
}

/* The number of the thread's samples up to that time. */
static size_t samples_until(const struct follower *follower, uint64_t time_ns, size_t guess)
{
    const uint64_t *times = follower->sample_times.items;
    while (guess > 0 && times[guess - 1] > time_ns)
        guess--;
    while (guess < follower->sample_times.count && times[guess] <= time_ns)
        guess++;
    return guess;
}

/* Ids last only until the batch is sealed, so this goes before each row. */
static struct task_row row_for(struct task_reader *reader, const struct follower *follower,
                               uint32_t id)
{
    static const struct sonde_name other = {.text = "[other]"};
    struct task_sink *sink = reader->sink;
    if (task_rows_are_full(&sink->rows) || encoder_is_full(sink->encoder))
        sink->seal(sink->context);
    id = id <= SONDE_NAMES ? id : 0;
    const struct sonde_name *name = id ? &reader->area->shared->names[id - 1] : &other;
    return (struct task_row){.thread = encoder_thread_id(sink->encoder, &follower->thread),
                             .name = task_rows_name(&sink->rows,
                                                    (uint64_t)reader->number << 32 | id, name->text,
                                                    SONDE_NAME_SIZE - 1, SONDE_LOAD(name->kind))};
}

struct instance {
    uint32_t name;
    uint64_t begin_ns, end_ns;
    bool sampled, unfinished;
};

static void add_instance(struct task_reader *reader, const struct follower *follower,
                         struct instance instance)
{
    struct task_sink *sink = reader->sink;
    uint64_t begin_ns = MAX(instance.begin_ns, sink->start_ns);
    const struct pause *pause = pauses_after(sink->pauses, begin_ns);
    if (instance.end_ns < begin_ns || instance.end_ns > reader->marked_ns + 3600 * NS_PER_S) {
        sink->rows.dropped++;
    } else if (!pause || begin_ns < pause->begin_ns || instance.end_ns > pause->end_ns) {
        bool interrupted =
            (pause && pause->begin_ns < instance.end_ns) || begin_ns < sink->pauses->forgotten_ns;
        struct task_row row = row_for(reader, follower, instance.name);
        row.begin_ns = begin_ns - sink->start_ns;
        row.length_ns = instance.end_ns - begin_ns;
        row.unfinished = instance.unfinished;
        row.interrupted = interrupted;
        task_rows_add(&sink->rows, &row, instance.sampled);
    }
}

static void read_ring(struct task_reader *reader, struct follower *follower)
{
    struct sonde_slot *slot = follower->slot;
    uint64_t head = follower->gone ? SONDE_LOAD(slot->head) : follower->mark;
    uint64_t restart = SONDE_LOAD(slot->restart), tail = MAX(follower->tail, restart);
    size_t samples = 0;
    for (; tail < head && head - tail <= SONDE_SPANS && follower->thread.serial; tail++) {
        const struct sonde_span *span = &slot->spans[tail % SONDE_SPANS];
        uint64_t begin_ns = SONDE_LOAD(span->begin_ns), packed = SONDE_LOAD(span->length_and_name);
        struct instance instance = {
            .name = (uint16_t)packed, .begin_ns = begin_ns, .end_ns = begin_ns + (packed >> 16)};
        samples = samples_until(follower, instance.end_ns, samples);
        instance.sampled = samples && follower->sample_times.items[samples - 1] >= begin_ns;
        add_instance(reader, follower, instance);
    }
    SONDE_STORE(slot->tail, follower->tail = head);

    /* What ends later needs only the last sample before it; one more, for a span on its way. */
    size_t past = samples_until(follower, reader->marked_ns, samples);
    if (past > 2) {
        follower->sample_times.count -= past - 2;
        memmove(follower->sample_times.items, follower->sample_times.items + past - 2,
                follower->sample_times.count * sizeof(uint64_t));
    }
}

static void read_tallies(struct task_reader *reader, struct follower *follower)
{
    const struct sonde_slot *slot = follower->slot;
    uint64_t tallied = SONDE_LOAD(slot->tallied), unplaced = SONDE_LOAD(slot->unplaced);
    if (tallied == follower->tallied)
        return;
    follower->tallied = tallied;
    reader->sink->rows.unplaced += (uint32_t)(unplaced - follower->unplaced);
    follower->unplaced = unplaced;
    if (!follower->tallies)
        follower->tallies = xcalloc(SONDE_TALLIES, sizeof(*follower->tallies));
    for (size_t i = 0; i < SONDE_TALLIES; i++) {
        struct sonde_tally *before = &follower->tallies[i], now;
        now.count = SONDE_LOAD(slot->tallies[i].count);
        if (now.count <= before->count)
            continue;
        now.total_ns = SONDE_LOAD(slot->tallies[i].total_ns);
        now.key = SONDE_LOAD(slot->tallies[i].key);
        struct task_row row = row_for(reader, follower, (uint16_t)(now.key >> 16));
        task_rows_tally(&reader->sink->rows, row.thread, row.name, now.count - before->count,
                        now.total_ns - before->total_ns);
        *before = now;
    }
}

/* A thread that has gone was last known to be in them at its last sample. */
static void read_open(struct task_reader *reader, const struct follower *follower)
{
    const struct sonde_area *shared = reader->area->shared;
    size_t samples = follower->sample_times.count;
    uint64_t end_ns = !follower->gone ? reader->marked_ns
                      : samples       ? follower->sample_times.items[samples - 1]
                                      : 0;
    uint32_t depth = SONDE_LOAD(follower->slot->depth);
    for (size_t i = 0; i < MIN(depth, SONDE_DEPTH); i++) {
        const struct sonde_open *open = &follower->slot->open[i];
        uint64_t begin_ns = SONDE_LOAD(open->begin_ns);
        uint32_t name = SONDE_LOAD(open->name);
        bool lasts = shared->names[(name - 1) % SONDE_NAMES].kind != SONDE_EVENT;
        add_instance(reader, follower,
                     (struct instance){name, begin_ns, lasts ? MAX(begin_ns, end_ns) : begin_ns,
                                       .unfinished = lasts});
    }
}

static void drop_follower(struct task_reader *reader, size_t index)
{
    struct follower *follower = TAKE(reader->followers[index]);
    if (map_pointer(&reader->by_tid, follower->thread.tid) == follower)
        map_remove(&reader->by_tid, follower->thread.tid);
    VEC_DEINIT(&follower->sample_times);
    free(follower->tallies);
    free(follower);
}

static void read_slot(struct task_reader *reader, struct follower *follower, enum read_depth depth)
{
    read_ring(reader, follower);
    if (depth == READ_RINGS || !follower->thread.serial)
        return;
    read_tallies(reader, follower);
    uint32_t name = SONDE_LOAD(follower->slot->name);
    if (name) {
        struct task_row row = row_for(reader, follower, name);
        task_rows_name_thread(&reader->sink->rows, row.thread, row.name);
    }
    if (depth == READ_LAST)
        read_open(reader, follower);
}

void task_reader_read(struct task_reader *reader, enum read_depth depth)
{
    if (depth == READ_ALL)
        task_area_renew(reader->area);
    uint64_t dropped = SONDE_LOAD(reader->area->shared->head.dropped);
    reader->sink->rows.dropped += (uint32_t)(dropped - reader->dropped);
    reader->dropped = dropped;
    for (size_t i = 0; reader->followers && i < SONDE_THREADS; i++) {
        struct follower *follower = reader->followers[i];
        if (follower)
            read_slot(reader, follower, follower->gone ? READ_LAST : depth);
        if (follower && follower->gone) {
            drop_follower(reader, i);
            task_area_clear_slot(reader->area, i);
        }
    }
}

void task_reader_deinit(struct task_reader *reader)
{
    for (size_t i = 0; reader->followers && i < SONDE_THREADS; i++) {
        if (reader->followers[i])
            drop_follower(reader, i);
    }
    free(reader->followers);
    map_deinit(&reader->by_tid);
    map_deinit(&reader->inner_ids);
    task_area_close(reader->area);
}
