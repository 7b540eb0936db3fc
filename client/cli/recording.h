/* Runs a recording in the foreground: the progress line, the terminal, Ctrl-C and other signals. */
#pragma once

#include "client/store/recorder.h"

struct recording_outcome {
    struct recording state;
    bool abandoned;   /* the user would not wait for the end */
    bool reached;     /* an agent was asked to start */
    bool interrupted; /* a signal asked for the end */
};

/*
 * It fills in the standard streams of `start->launch`. The outcome is set also on failure. `result`
 * is NULL for a start that detaches; also for one that only counts, and the caller then frees the
 * state's `totals`.
 */
MUST_USE struct error *recording_run(const struct remote_options *target, Pb__Start *start,
                                     struct result *result, struct recording_outcome *outcome);

/* Has `watch` called as batches come, between appends to the journal. False from it stops them. */
void recording_watch(bool (*watch)(void *context, const struct recording *state), void *context);
