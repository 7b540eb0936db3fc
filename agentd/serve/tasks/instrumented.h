/* The instrumented programs of a recording: their task areas, and the orders that they give. */
#pragma once

#include "agentd/serve/tasks/task_reader.h"

/* The caller sets all down to `context`; the rest starts as zeroes. */
struct instrumented {
    struct task_sink sink;
    int bell_fd;
    /* `action` is SONDE_PAUSE, _RESUME or _MARK. Returns false if it had to be dropped. */
    bool (*order)(void *context, uint32_t action, uint64_t time_ns, const char *text);
    void (*notice)(void *context, const char *message);
    void *context;

    VEC(struct program) programs;
    struct map refused; /* the inodes of areas that a notice was about */
    uint32_t last_number;
    bool in_use;
    VEC(struct sample_time) samples; /* since the last reading */
};

/* Takes the descriptor of a launched command's area. */
void instrumented_add_launched(struct instrumented *all, int fd, bool children);
/* Takes any mapping, and listens to the area if it is a marker. */
void instrumented_see_mapping(struct instrumented *all, uint32_t pid, uint32_t tid,
                              const struct region *region);

/* Passes on the orders given so far. */
void instrumented_poll(struct instrumented *all);
/* Tells the programs that nothing that begins from then on is wanted; with 0, that it is again. */
void instrumented_set_pause(struct instrumented *all, uint64_t since_ns);

/* Call the first, then the second for every sample so far, then the third. */
void instrumented_mark(struct instrumented *all);
void instrumented_see_sample(struct instrumented *all, uint32_t tid, uint64_t time_ns);
void instrumented_read(struct instrumented *all, enum read_depth depth);

/* Lets go of the programs. The rows stay. */
void instrumented_close(struct instrumented *all);
