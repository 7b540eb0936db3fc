#include "agentd/waits/snapshot.h"

#include "agentd/waits/spin.h"
#include "common/clock.h"

/* Most stacks fit the first, and a copy does not always stop at a stack's top. */
#define USUAL_ROOM (32 * KIB)
#define LARGEST_ROOM (8 * MIB)
#define LONGEST_WATCH_NS (300 * NS_PER_MS)

struct sighting {
    struct thread *thread;
    char state;             /* as /proc gives it */
    struct wait_site *site; /* where it was seen to be blocked, or NULL */
    uint64_t turns;
    struct awaited awaited;
    struct spin spin;
};

struct snapshot {
    struct waits *waits;
    uint32_t pid;
    VEC(struct sighting) sightings;
    struct map running; /* by tid, those that the first look found no stack for */
    uint64_t deadline_ns;
    struct record *record; /* with room for a look and its stack */

    struct map by_own_id; /* the process may be in another PID namespace */
    Pb__Snapshot message;
};

static struct wait_site *find_site(struct snapshot *snapshot, struct thread *thread, size_t room)
{
    struct look *look = record_tail(snapshot->record);
    look_at(snapshot->pid, thread->tid, look, look + 1, room);
    if (look->verdict != LOOK_HIDDEN && (look->verdict != LOOK_BLOCKED || look->moved))
        return NULL;
    snapshot->record->type = RECORD_LOOK;
    snapshot->record->pid = snapshot->pid;
    snapshot->record->tid = thread->tid;
    snapshot->record->time_ns = look->time_ns;
    snapshot->record->look.window_full = look->stack_size == room;
    /* Its limit is for a recording, in which a thread can wait in any number of places. */
    snapshot->waits->finder.frames = 0;
    site_list sites = {0};
    struct wait_site *site = site_find(&snapshot->waits->finder, &sites, thread, snapshot->record);
    VEC_DEINIT(&sites);
    return site;
}

static void look_at_thread(struct snapshot *snapshot, struct sighting *sighting)
{
    const struct look *look = record_tail(snapshot->record);
    sighting->site = find_site(snapshot, sighting->thread, USUAL_ROOM);
    if (sighting->site && sighting->site->end == PB__STACK_END__STACK_END_WINDOW)
        sighting->site = find_site(snapshot, sighting->thread, LARGEST_ROOM);
    sighting->turns = look->turns;
    sighting->awaited = look->object.awaited;
}

/* False if the thread has ended. */
static bool read_state(const struct snapshot *snapshot, uint32_t tid, struct task_stat *stat)
{
    return procfs_task_stat(snapshot->pid, tid, stat) && stat->state != 'Z' && stat->state != 'X';
}

struct error *snapshot_take(struct waits *waits, struct scope *scope, struct snapshot **out)
{
    if (scope->kind != SCOPE_PIDS || scope->pids.count != 1)
        return error_new("a snapshot is of one running process");
    struct snapshot *snapshot = *out = NEW(struct snapshot);
    uint32_t pid = scope->pids.items[0];
    *snapshot = (struct snapshot){
        .waits = waits,
        .pid = pid,
        .record = xcalloc(1, sizeof(struct record) + sizeof(struct look) + LARGEST_ROOM),
        .message = PB__SNAPSHOT__INIT};
    id_list tids = {0};
    procfs_list(&tids, "/proc/%u/task", pid);
    VEC_RESERVE(&snapshot->sightings, tids.count);
    VEC_FOREACH(tid, &tids) {
        struct task_stat stat;
        if (!read_state(snapshot, *tid, &stat))
            continue;
        struct sighting *sighting = &snapshot->sightings.items[snapshot->sightings.count++];
        *sighting = (struct sighting){.thread = tasks_sampled(waits->ledger->tasks, pid, *tid),
                                      .state = stat.state};
        look_at_thread(snapshot, sighting);
        if (!sighting->site)
            map_put(&snapshot->running, *tid)->pointer = sighting;
    }
    VEC_DEINIT(&tids);
    scope->threads = &snapshot->running;
    return snapshot->sightings.count
               ? NULL
               : error_new("process %u has exited; check that it is still running", pid);
}

void snapshot_add_sample(struct snapshot *snapshot, const struct record *sample)
{
    struct sighting *sighting = map_pointer(&snapshot->running, sample->tid);
    if (sighting)
        spin_add(&sighting->spin, sample);
}

bool snapshot_is_ready(struct snapshot *snapshot)
{
    snapshot->deadline_ns = snapshot->deadline_ns ?: now_ns() + LONGEST_WATCH_NS;
    bool ready = true;
    MAP_FOREACH(slot, &snapshot->running) {
        struct sighting *sighting = slot->pointer;
        struct task_stat stat;
        if (sighting->site || !read_state(snapshot, sighting->thread->tid, &stat))
            continue;
        /* A tracer's stop may be the engine's own. */
        if (stat.state != 'R' && stat.state != 't')
            look_at_thread(snapshot, sighting);
        ready &= sighting->site || spin_is_decided(&sighting->spin);
    }
    return ready || now_ns() > snapshot->deadline_ns;
}

/* The tid of the thread that the process knows by that id, or 0. */
static uint32_t find_thread(struct snapshot *snapshot, uint32_t id)
{
    if (!snapshot->by_own_id.count) {
        uint32_t pid = snapshot->pid;
        bool nested = procfs_own_id(pid, pid) != pid;
        VEC_FOREACH(sighting, &snapshot->sightings) {
            uint32_t tid = sighting->thread->tid;
            map_put(&snapshot->by_own_id, nested ? procfs_own_id(pid, tid) : tid)->number = tid;
        }
    }
    const struct map_slot *slot = map_find(&snapshot->by_own_id, id);
    return slot ? (uint32_t)slot->number : 0;
}

/*
 * All first looks come before all second ones. So if no thread of a cycle has run between its two,
 * each lock was read at least once while its holder was blocked, and none can be released.
 */
static bool is_steady(const struct snapshot *snapshot, const struct sighting *sighting)
{
    struct look again;
    look_at(snapshot->pid, sighting->thread->tid, &again, NULL, 0);
    return again.verdict == LOOK_BLOCKED && again.turns == sighting->turns &&
           again.object.awaited.id == sighting->awaited.id;
}

static Pb__ThreadState state_of(const struct snapshot *snapshot, const struct sighting *sighting)
{
    if (map_find(&snapshot->running, sighting->thread->tid))
        return PB__THREAD_STATE__THREAD_STATE_RUNNING;
    if (sighting->state == 'T' || sighting->state == 't')
        return PB__THREAD_STATE__THREAD_STATE_STOPPED;
    return sighting->state == 'D' ? PB__THREAD_STATE__THREAD_STATE_UNINTERRUPTIBLE
                                  : PB__THREAD_STATE__THREAD_STATE_BLOCKED;
}

static Pb__Sighting *describe(struct snapshot *snapshot, const struct sighting *sighting)
{
    Pb__Sighting *message = NEW(Pb__Sighting);
    pb__sighting__init(message);
    message->tid = sighting->thread->tid;
    message->state = state_of(snapshot, sighting);
    if (message->state == PB__THREAD_STATE__THREAD_STATE_RUNNING) {
        message->spin = sighting->site ? PB__SPIN__SPIN_SLEPT : spin_verdict(&sighting->spin);
    } else if (sighting->awaited.id) {
        message->awaits = find_thread(snapshot, sighting->awaited.id);
        message->timed = sighting->awaited.timed;
        message->joins = sighting->awaited.joins && message->awaits;
        message->steady = is_steady(snapshot, sighting);
        /* A holder that has come since the threads were listed is no stranger. */
        if (!message->awaits && !sighting->awaited.joins && message->steady &&
            !look_turns(snapshot->pid, sighting->awaited.id))
            message->stranger = sighting->awaited.id;
    }
    return message;
}

Pb__Snapshot *snapshot_finish(struct snapshot *snapshot)
{
    static const struct wait_site runnable = {.cause.kind = PB__WAIT_KIND__WAIT_KIND_RUNNABLE};
    Pb__Snapshot *message = &snapshot->message;
    message->threads = xcalloc(snapshot->sightings.count, sizeof(Pb__Sighting *));
    VEC_FOREACH(sighting, &snapshot->sightings) {
        const struct wait_site *site = sighting->site;
        if (!site && !sighting->spin.samples && !look_turns(snapshot->pid, sighting->thread->tid))
            continue;
        Pb__Sighting *thread = describe(snapshot, sighting);
        if (thread->state != PB__THREAD_STATE__THREAD_STATE_BLOCKED || thread->awaits ||
            thread->stranger)
            message->threads[message->n_threads++] = thread;
        else
            free(thread);
        if (site && site->cause.kind == PB__WAIT_KIND__WAIT_KIND_HIDDEN && !*message->hidden)
            message->hidden = look_explain_hidden(snapshot->pid);
        waits_send(snapshot->waits, sighting->thread, site ?: &runnable,
                   &(struct stretch){.length_ns = NS_PER_US, .count = 1});
    }
    return message;
}
