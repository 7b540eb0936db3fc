/* What an engine tells the rest of the agent, in time order. Every engine speaks in these. */
#pragma once

#include "agentd/engine/look.h"
#include "agentd/host/procfs.h"
#include "proto/profile.pb-c.h"

enum record_type {
    RECORD_SAMPLE,
    RECORD_FOUND, /* a thread that was there before the engine */
    RECORD_FORK,  /* a new thread or process */
    RECORD_NAME,
    RECORD_MAP,
    RECORD_EXIT,
    RECORD_RAN, /* may follow an exit: all the thread's time on a CPU */
    RECORD_LOSS,
    RECORD_SWITCH, /* only for the queue's observer: it is not queued */
    /* These come from the watch, and must stay last. */
    RECORD_LOOK, /* followed by struct look, the stack, and the capture */
    RECORD_WOKE, /* the wait that the last look saw has ended */
    RECORD_TIMES,
};

enum thread_state {
    THREAD_RUNNING,
    THREAD_RUNNABLE,
    THREAD_BLOCKED,
    THREAD_STATES
};

/* What a thread has done since its last such record, apart from waits that were seen. */
struct record_times {
    uint64_t begin_ns, end_ns;
    uint64_t in_state_ns[THREAD_STATES];
    uint64_t seen_since_ns; /* not 0: it is still in the wait that the last look saw */
    uint32_t unseen_waits;
};

struct record_sample {
    uint32_t metric, cpu;
    uint64_t weight;
    uint16_t load_source, load_cycles; /* for a sampled load, an enum load_metric; else 0 */
    bool in_kernel, has_registers, window_full;
    uint32_t kernel_depth, stack_size, capture_size;
    /*
     * Followed by struct registers, the kernel's addresses (innermost first), the stack, and the
     * capture.
     */
};

struct record {
    uint32_t size; /* with what follows it; a multiple of 8 */
    enum record_type type;
    uint32_t pid, tid;
    uint64_t time_ns; /* CLOCK_MONOTONIC */
    union {
        struct record_sample sample;
        struct {
            uint32_t parent_pid, parent_tid;
        } fork;
        struct {
            char text[TASK_NAME_SIZE];
            bool exec;
        } name;
        struct {
            struct region region; /* its path follows the record */
            uint64_t generation;  /* of the inode; 0 if unknown */
        } map;
        uint64_t ran_ns;
        struct {
            Pb__LossCause cause;
            uint64_t samples, since_ns;
            bool definitions; /* forks, mappings and exits may be among what was lost */
        } loss;
        struct {
            enum thread_state state;
            bool polled; /* it has run, and is in that state now; what came between is not known */
        } switched;
        struct {
            uint64_t vote_ns;
            bool window_full;
            uint32_t capture_size;
        } look;
        struct {
            uint64_t since_ns, vote_ns;
        } woke;
        struct record_times times;
    };
};

static inline void *record_tail(const struct record *record)
{
    return (void *)(record + 1);
}

static inline struct registers *sample_registers(const struct record *record)
{
    return record_tail(record);
}

static inline uint64_t *sample_kernel_chain(const struct record *record)
{
    return (uint64_t *)(sample_registers(record) + 1);
}

static inline uint8_t *sample_stack(const struct record *record)
{
    return (uint8_t *)(sample_kernel_chain(record) + record->sample.kernel_depth);
}

/* The bytes that follow a sample. */
static inline size_t sample_tail_size(const struct record_sample *sample)
{
    return sizeof(struct registers) + sample->kernel_depth * sizeof(uint64_t) + sample->stack_size +
           sample->capture_size;
}

/* What the engine copied for a runtime's module with a sample or a look. It is not aligned. */
static inline struct cursor record_capture(const struct record *record)
{
    if (record->type == RECORD_SAMPLE)
        return cursor_over(sample_stack(record) + record->sample.stack_size,
                           record->sample.capture_size);
    const struct look *look = record_tail(record);
    return cursor_over((const uint8_t *)(look + 1) + look->stack_size, record->look.capture_size);
}
