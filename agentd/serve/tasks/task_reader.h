/*
 * Turns what the threads of one task area have written into rows. An instance that holds a sample
 * is listed with its times, so that a reader of the result can tell which tasks a sample was in.
 * Nothing that it reads from the area is trusted.
 */
#pragma once

#include "agentd/batch/encoder.h"
#include "agentd/batch/task_rows.h"
#include "agentd/serve/tasks/task_area.h"
#include "agentd/space/pauses.h"

/* What the readers of one recording share. */
struct task_sink {
    struct tasks *tasks;
    struct encoder *encoder;
    const struct pauses *pauses;
    uint64_t start_ns;
    struct task_rows rows;
    /* Sends the batch if the link has room, and empties `rows` if it did. */
    void (*seal)(void *context);
    void *context;
};

struct sample_time {
    uint32_t tid;
    uint64_t time_ns;
};

struct task_reader {
    struct task_area *area;
    struct task_sink *sink;
    uint32_t number; /* unique in the recording */
    uint32_t pid;    /* the process that offered the area; 0 for a launched command's */
    uint64_t inode;
    bool takes_all; /* every thread that writes here is in the recording's scope */

    struct follower **followers; /* by slot; NULL until a thread has written */
    struct map by_tid;
    uint64_t foreign_namespace; /* the inode of the program's, if its ids are not the agent's */
    struct map inner_ids;       /* then each thread's serial to its id in there */
    uint64_t dropped, marked_ns;
};

enum read_depth {
    READ_RINGS,
    READ_ALL,  /* the counts and the names too */
    READ_LAST, /* and what is still open */
};

/* The caller has set the fields down to `takes_all`, and left the rest zero. */
void task_reader_init(struct task_reader *reader);
/* Notes how far the threads have written. All samples up to now must be shown before reading. */
void task_reader_mark(struct task_reader *reader);
void task_reader_show(struct task_reader *reader, const struct sample_time *samples, size_t count);
/* Call it before the threads that have exited are retired. */
void task_reader_read(struct task_reader *reader, enum read_depth depth);
/* Closes the area too. */
void task_reader_deinit(struct task_reader *reader);
