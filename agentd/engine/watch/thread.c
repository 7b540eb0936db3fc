#include "agentd/engine/watch/thread.h"

/* A thread with two sets of events has each switch reported twice, this close together. */
#define ECHO_NS (50 * NS_PER_US)
#define LEAST_VOTE_SHARE 100

void watched_catch_up(struct watched *thread, uint64_t time_ns)
{
    struct record_times *times = &thread->times;
    if (time_ns <= thread->since_ns)
        return;
    /* Doubtful time counts as blocked, until the kernel's accounting says how much was not. */
    times->in_state_ns[thread->unsure ? THREAD_BLOCKED : thread->state] +=
        time_ns - thread->since_ns;
    times->begin_ns = times->begin_ns ?: thread->since_ns;
    times->end_ns = thread->since_ns = time_ns;
    thread->changed = true;
}

/*
 * A look that comes once in a gap finds a shorter wait in proportion to its length. So the wait
 * stands for a whole gap, and what that exceeds its own length by is its vote.
 */
static void end_seen_wait(struct watched *thread, struct queue *queue, uint64_t time_ns)
{
    uint64_t length = time_ns - thread->since_ns;
    bool certain = thread->long_ones_seen && length > LONG_WAIT_NS + SHORT_WAIT_NS / 2;
    uint64_t vote = certain ? 0 : MAX(thread->look_gap_ns, length) - length;
    struct record woke = {.type = RECORD_WOKE,
                          .pid = thread->pid,
                          .tid = thread->tid,
                          .time_ns = time_ns,
                          .woke = {thread->since_ns, length < SHORT_WAIT_NS
                                                         ? vote + length / LEAST_VOTE_SHARE
                                                         : vote}};
    queue_add(queue, &woke, 0);
    thread->since_ns = time_ns;
    thread->look_ns = 0;
    thread->changed = true;
}

uint64_t watched_switch(struct watched *thread, struct queue *queue, enum thread_state state,
                        uint64_t time_ns)
{
    time_ns = MAX(time_ns, thread->since_ns);
    uint64_t length = time_ns - thread->since_ns;
    if (state == thread->state && !thread->unsure && (state == THREAD_RUNNING || length < ECHO_NS))
        return 0;
    bool ends_wait = thread->state == THREAD_BLOCKED;
    /* A look can be ahead of the records, and then belongs to a later wait. */
    if (watched_is_seen(thread) && thread->look_ns <= time_ns) {
        end_seen_wait(thread, queue, time_ns);
    } else {
        thread->unsure |= state != THREAD_RUNNING && thread->state != THREAD_RUNNING;
        thread->times.unseen_waits += ends_wait;
        watched_catch_up(thread, time_ns);
    }
    thread->state = state;
    thread->unsure = false;
    return ends_wait && length < SHORT_WAIT_NS ? length : 0;
}

void watched_doubt(struct watched *thread, struct queue *queue, uint64_t since_ns)
{
    if (watched_is_seen(thread))
        end_seen_wait(thread, queue, MAX(since_ns, thread->since_ns));
    else
        watched_catch_up(thread, since_ns);
    thread->look_ns = 0;
    thread->state = THREAD_BLOCKED;
    thread->unsure = true;
}

void watched_report(struct watched *thread, struct queue *queue, uint64_t time_ns, bool last)
{
    bool seen = watched_is_seen(thread);
    if (!seen && (last || thread->state != THREAD_BLOCKED)) {
        thread->times.unseen_waits += thread->state == THREAD_BLOCKED;
        watched_catch_up(thread, time_ns);
    }
    if (!thread->changed || thread->quiet)
        return;
    struct record record = {
        .type = RECORD_TIMES, .pid = thread->pid, .tid = thread->tid, .time_ns = time_ns};
    record.times = thread->times;
    record.times.seen_since_ns = seen ? thread->since_ns : 0;
    if (!queue_add(queue, &record, 0))
        return;
    thread->times = (struct record_times){0};
    thread->changed = false;
}
