/* The parts of an extract that are not samples: tasks, the machine's readings, marks and the like.
 */
#pragma once

#include "client/export/encoder.h"
#include "client/query/selection.h"

/* The rows of a profile's tables that are one stream's and pass the filter's threads. */
struct stream_tasks {
    VEC(const struct task_instance *) instances;
    VEC(const struct task_tally *) tallies;
};

/* These must come first in a stream, since a tally has the times of its batch. */
void extract_tasks(struct encoder *encoder, const struct filter *filter,
                   const struct stream *stream, const struct stream_tasks *tasks);
void extract_context(struct encoder *encoder, const struct filter *filter,
                     const struct stream *stream);

/* A time of the recording as one of the extract. */
static inline uint64_t extract_time(const struct filter *filter, uint64_t time_us)
{
    return CLAMP(time_us, filter->begin_us, filter->end_us ?: UINT64_MAX) - filter->begin_us;
}
