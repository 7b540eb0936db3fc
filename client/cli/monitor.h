/*
 * Shows the hotspots of a recording's last few seconds, again and again. They are worked out in a
 * thread, as naming a large binary for the first time can take longer than the agent would wait.
 */
#pragma once

#include "client/store/live.h"
#include "client/store/recorder.h"
#include "client/symbols/options.h"
#include "client/view/views.h"

struct monitor {
    /* The caller sets these, and leaves the rest zero. */
    struct result *result;
    uint64_t window_us, interval_us;
    struct filter filter;
    struct view_options options;

    struct live_journal journal;
    struct live_files files;
    uint64_t due_us;
    GThread *painter;
    GAsyncQueue *pictures;
    GByteArray *painted; /* the painter's journal */
    volatile sig_atomic_t cancelled;
    struct error *error;
};

/* For recording_watch(). It asks for the end after a failure, or when nobody reads the output. */
bool monitor_tick(void *context, const struct recording *state);
/* Once the recording has ended: prints the last table to stay, or returns what went wrong. */
MUST_USE struct error *monitor_finish(struct monitor *monitor);
void monitor_deinit(struct monitor *monitor);
