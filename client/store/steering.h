/* Loads a stream's tasks, marks and pauses, and takes the pauses out of what lasts across them. */
#pragma once

#include "client/store/segment.h"

/* Call steering_log_init() before the stream adds anything. */
struct steering_log {
    size_t first_instance, first_wait;
    struct map task_ids;     /* a name and kind to its id, plus 1 */
    struct map thread_names; /* by life: what the program called it */
};

void steering_log_init(struct steering_log *log, const struct profile *profile);
void steering_log_deinit(struct steering_log *log);

/* The stream's `end_us` is the batch's. */
void steering_log_add_batch(struct tables *tables, struct stream *stream, const Pb__Batch *batch);
/* `tasks` may be NULL, and `begin_us` is the previous batch's end. False if they are unsound. */
bool steering_log_add_tasks(struct steering_log *log, const struct segment *segment,
                            const Pb__Tasks *tasks, uint64_t begin_us);
void steering_log_settle(struct steering_log *log, struct tables *tables,
                         const struct stream *stream);

/* How much of that time the recording was paused for. */
double stream_paused_us(const struct stream *stream, double begin_us, double end_us);
