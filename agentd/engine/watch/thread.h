/* One thread's way on and off the CPU. It makes no system calls. The queue must be open. */
#pragma once

#include "agentd/engine/queue.h"
#include "common/clock.h"

/* An engine is awake this often anyway, so only a shorter wait can go unseen. */
#define SHORT_WAIT_NS (30 * NS_PER_MS)
/* One that has lasted this long gets its look even when few others do. */
#define LONG_WAIT_NS (50 * NS_PER_MS)

struct watched {
    uint32_t pid, tid;
    enum thread_state state;
    bool unsure;       /* switches are missing, so `state` may not have held all along */
    bool changed;      /* since its times were last queued */
    uint64_t since_ns; /* time before this is in `times`, or was queued */
    /* The last look that found it blocked, and how much time that look stands for. */
    uint64_t look_ns, look_gap_ns;
    bool long_ones_seen; /* at that time, no long wait had to go without a look */
    struct record_times times;

    /* Kept by the watch. */
    bool listed, gone, polled;
    bool quiet; /* one of a whole system's, which has had no sample yet */
    uint64_t turn_ns;
    uint64_t turns, socket; /* as of the last look */
};

static inline bool watched_is_seen(const struct watched *thread)
{
    return thread->state == THREAD_BLOCKED && thread->look_ns > thread->since_ns;
}

/* Returns the length of the wait that this ends, if it was a short one. */
uint64_t watched_switch(struct watched *thread, struct queue *queue, enum thread_state state,
                        uint64_t time_ns);
/* From `since_ns` on, it is not known what the thread did until the next switch or look. */
void watched_doubt(struct watched *thread, struct queue *queue, uint64_t since_ns);
/* Counts the time so far, and leaves the state as it is. The wait must not have been seen. */
void watched_catch_up(struct watched *thread, uint64_t time_ns);
/* Queues its times if they have changed. A wait that may yet be seen is held back unless `last`. */
void watched_report(struct watched *thread, struct queue *queue, uint64_t time_ns, bool last);
