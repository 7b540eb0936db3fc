/* Reads the Python stacks of one process's threads. One thread at a time uses a reader. */
#pragma once

#include "agentd/engine/capture.h"
#include "agentd/runtime/python/code.h"

#define DEEPEST_STACK 1200
#define WITNESS_SIZE 512

struct python_frame {
    struct python_code *code;
    int32_t offset; /* of its instruction, in bytes; negative before the first */
    bool is_entry;  /* the outermost of those that one call of the evaluation loop runs */
};

struct python_stack {
    uint32_t tid;
    uint64_t time_ns;
    uint64_t witness; /* a hash of the native stack's top when this was read, or 0 */
    bool is_cut;
    size_t count;
    struct python_frame frames[]; /* innermost first */
};

struct thread_state_entry {
    uint64_t address, thread_id;
};

/* The caller sets `image`, and the rest starts as zeroes. */
struct python_reader {
    struct python_image image;
    struct python_codes codes;
    struct map threads;
    VEC(struct thread_state_entry) states; /* of all interpreters, the oldest last */
    uint64_t list_again_ns;
};

/* NULL unless the thread is in Python and all of its frames make sense. It must not be running. */
struct python_stack *reader_read(struct python_reader *reader, const struct moment *moment);
void reader_deinit(struct python_reader *reader);
/* Accepts a NULL *stack. */
void python_stack_release(struct python_stack **stack);

static inline uint64_t witness_of(const uint8_t *top)
{
    return map_hash_words(top, WITNESS_SIZE) | 1;
}
