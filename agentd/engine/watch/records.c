/* Keeps the watch's threads in step with the engine's records. */
#include "agentd/engine/watch/state.h"

/* What counts towards a program's bustle, against one switch. */
#define SAMPLE_BUSTLE 100
#define FORK_BUSTLE 200

static void enlist(struct watch *watch, struct watched *thread)
{
    if (thread->listed || thread->state != THREAD_BLOCKED || thread->quiet)
        return;
    thread->listed = true;
    VEC_PUSH(&watch->listed, thread);
}

void watch_doubt(struct watch *watch, struct watched *thread, uint64_t since_ns)
{
    watched_doubt(thread, watch->queue, since_ns);
    enlist(watch, thread);
}

void watch_remove(struct watch *watch, struct watched *thread, uint64_t time_ns)
{
    time_ns = watch->resting ? 0 : time_ns;
    watched_switch(thread, watch->queue, THREAD_RUNNING, time_ns);
    watched_report(thread, watch->queue, time_ns, true);
    map_remove(&watch->threads, thread->tid);
    thread->gone = true;
    if (!thread->listed)
        free(thread);
}

static struct watched *add_thread(struct watch *watch, const struct record *record,
                                  enum thread_state state, uint64_t since_ns)
{
    struct watched *thread = NEW(struct watched);
    *thread = (struct watched){.pid = record->pid,
                               .tid = record->tid,
                               .state = watch->polls ? THREAD_BLOCKED : state,
                               .since_ns = since_ns,
                               .unsure = watch->polls,
                               .quiet = watch->scope->kind == SCOPE_SYSTEM};
    map_put(&watch->threads, record->tid)->pointer = thread;
    enlist(watch, thread);
    return thread;
}

/* A thread that calls exec ends the others, and takes the leader's id with no word of its own. */
static void adopt_leader(struct watch *watch, const struct record *record)
{
    watched_list former = {0};
    MAP_FOREACH(slot, &watch->threads) {
        if (((struct watched *)slot->pointer)->pid == record->pid)
            VEC_PUSH(&former, slot->pointer);
    }
    VEC_FOREACH(thread, &former)
        watch_remove(watch, *thread, record->time_ns);
    VEC_DEINIT(&former);
    add_thread(watch, record, THREAD_RUNNING, record->time_ns);
}

static void doubt_all(struct watch *watch, const struct record *record)
{
    watch->lost_records = true;
    MAP_FOREACH(slot, &watch->threads) {
        watch_doubt(watch, slot->pointer, record->loss.since_ns);
        watched_catch_up(slot->pointer, record->time_ns);
    }
}

static void take_switch(struct watch *watch, struct watched *thread, const struct record *record)
{
    /* The first poll of a thread that was found blocked is no sign that it has run. */
    bool first = record->switched.polled && !thread->polled;
    thread->polled |= record->switched.polled;
    if (first && thread->state == THREAD_BLOCKED && record->switched.state == THREAD_BLOCKED)
        return;
    thread->unsure |= record->switched.polled;
    watch->short_ns +=
        watched_switch(thread, watch->queue, record->switched.state, record->time_ns);
    thread->unsure = record->switched.polled;
    enlist(watch, thread);
}

static void take_sample(struct watch *watch, struct watched *thread, uint64_t time_ns)
{
    thread->quiet = false;
    if (thread->state != THREAD_BLOCKED || time_ns <= thread->look_ns)
        return;
    if (watch->polls) {
        watch_doubt(watch, thread, time_ns);
    } else { /* One that was running before it was found has had no switch to say so. */
        thread->unsure = true;
        watched_switch(thread, watch->queue, THREAD_RUNNING, time_ns);
    }
}

static void take_stranger(struct watch *watch, const struct record *record)
{
    const struct scope *scope = watch->scope;
    if (!scope->children && !id_list_has(&scope->pids, record->pid))
        return;
    watch->begin_ns = watch->begin_ns ?: record->time_ns;
    if (record->type == RECORD_FOUND)
        add_thread(watch, record, scope->kind == SCOPE_LAUNCHED ? THREAD_RUNNING : THREAD_BLOCKED,
                   watch->begun ? record->time_ns : watch->begin_ns);
    else if (record->type == RECORD_FORK)
        add_thread(watch, record, THREAD_RUNNABLE, record->time_ns);
    else if (record->type == RECORD_NAME && record->name.exec)
        adopt_leader(watch, record);
    else if (record->type == RECORD_SWITCH && watch->lost_records && record->tid <= INT32_MAX)
        add_thread(watch, record, record->switched.state, record->time_ns);
}

void watch_observe(void *context, const struct record *record)
{
    struct watch *watch = context;
    if (watch->ended || record->type >= RECORD_LOOK ||
        (watch->resting && (record->type == RECORD_SWITCH || record->type == RECORD_SAMPLE)))
        return;
    if (record->type == RECORD_LOSS) {
        if (record->loss.cause == PB__LOSS_CAUSE__LOSS_CAUSE_RING)
            doubt_all(watch, record);
        return;
    }
    watch->bustle += record->type == RECORD_SAMPLE ? SAMPLE_BUSTLE
                     : record->type == RECORD_FORK ? FORK_BUSTLE
                                                   : 1;
    struct watched *thread = map_pointer(&watch->threads, record->tid);
    if (!thread) {
        take_stranger(watch, record);
    } else if (record->type == RECORD_SWITCH) {
        take_switch(watch, thread, record);
    } else if (record->type == RECORD_EXIT) {
        watch_remove(watch, thread, record->time_ns);
    } else if (record->type == RECORD_SAMPLE) {
        take_sample(watch, thread, record->time_ns);
    }
}

void watch_destroy(struct watch *watch)
{
    VEC_FOREACH(thread, &watch->listed) {
        if ((*thread)->gone)
            free(*thread);
    }
    MAP_FOREACH(slot, &watch->threads)
        free(slot->pointer);
    map_deinit(&watch->threads);
    VEC_DEINIT(&watch->listed);
    VEC_DEINIT(&watch->chosen);
    free(watch);
}
