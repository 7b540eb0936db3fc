/*
 * Collects rows into the columns of proto/profile.proto, defining each thread, module, frame and
 * stack node when a segment first uses it, and compresses them. It makes no system calls.
 */
#pragma once

#include "agentd/batch/wait_columns.h"
#include "agentd/space/kernel.h"
#include "agentd/space/tasks.h"

/* Called when a segment first uses a binary. Returns its File's number, or 0 if it has none. */
typedef uint32_t file_number_fn(void *context, struct binary *binary, const struct thread *thread);

struct row {
    const struct thread *thread;
    uint32_t metric, cpu;
    uint64_t time_us, weight;
    uint32_t interval_us;
    /* Each innermost first. */
    const struct frame *user, *kernel;
    size_t user_count, kernel_count;
    Pb__StackEnd end;
};

struct encoder *encoder_create(file_number_fn *file_number, void *context);
void encoder_destroy(struct encoder *encoder);

void encoder_add_row(struct encoder *encoder, const struct row *row);
void encoder_add_symbol(struct encoder *encoder, const struct thread *thread,
                        const struct symbol *symbol);
/* The frame at that offset of the same runtime's binary is really this one. */
void encoder_add_renaming(struct encoder *encoder, uint64_t offset, struct frame real);
void encoder_add_cpu_time(struct encoder *encoder, const struct thread *thread, uint64_t total_us,
                          uint64_t system_us);
/* The time just added includes the ends of this many other threads. */
void encoder_add_untimed(struct encoder *encoder, uint32_t threads);
/* Takes the reading over. */
void encoder_add_reading(struct encoder *encoder, Pb__Reading *reading);
/* The thread's id, which lasts until the batch is sealed. */
uint32_t encoder_thread_id(struct encoder *encoder, const struct thread *thread);
/* Borrows them until then. */
void encoder_set_tasks(struct encoder *encoder, Pb__Tasks *tasks);

/* For these, see Waits in proto/profile.proto. */
void encoder_add_wait(struct encoder *encoder, const struct row *row,
                      const struct wait_cause *cause, uint64_t span_us, uint32_t count);
void encoder_add_sighting(struct encoder *encoder, const struct wait_sighting *sighting,
                          uint64_t row_ns);
void encoder_close_wait(struct encoder *encoder, const struct thread *thread, uint64_t end_us);
void encoder_extend_waits(struct encoder *encoder, uint64_t until_us);
/* The number of the segment that the next row goes into, from 1. */
uint32_t encoder_segment(const struct encoder *encoder);

/* The next batch to be sealed is the last of its segment. */
void encoder_close_segment(struct encoder *encoder);

/* True when the batch should be sealed before any more is added. */
bool encoder_is_full(const struct encoder *encoder);
/*
 * Sets the batch's `columns`, `samples` and `opens_segment`, and ends the segment if it has grown
 * large or old by the batch's `end_us`. The columns last until the next call.
 */
void encoder_seal(struct encoder *encoder, Pb__Batch *batch);
