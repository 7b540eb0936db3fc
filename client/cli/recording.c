#include "client/cli/recording.h"

#include "client/cli/console.h"
#include "client/cli/control.h"
#include "client/cli/loop.h"
#include "client/remote/stdio.h"
#include "client/store/sequel.h"
#include "common/clock.h"

#include <glib.h>
#include <inttypes.h>
#include <sys/stat.h>

#define PROGRESS_EVERY_NS (100 * NS_PER_MS)

struct foreground {
    struct event_base *base;
    struct recorder *recorder;
    struct stdio_plan stdio;
    struct keys keys;
    struct error *error;
    struct channels *channels;
    bool counting, fetching, stopping, abandoned, unlinked;
    bool line_taken; /* the command may have left the cursor in the middle of a line */
    uint64_t shown_ns;
};

static bool (*watcher)(void *context, const struct recording *state);
static void *watcher_context;

void recording_watch(bool (*watch)(void *context, const struct recording *state), void *context)
{
    watcher = watch;
    watcher_context = context;
}

static void on_begun(void *context, const Pb__Header *header, struct channels *channels)
{
    struct foreground *foreground = context;
    foreground->channels = channels;
    if (!channels && !foreground->counting && !foreground->fetching)
        keys_listen(&foreground->keys, foreground->base, foreground->recorder);
    if (!channels)
        return;
    stdio_connect(&foreground->stdio, channels);
    /* What goes into a pipe can reach the terminal unseen. */
    struct stat status;
    foreground->line_taken = foreground->stdio.terminal < 0 ||
                             (fstat(STDOUT_FILENO, &status) == 0 && S_ISFIFO(status.st_mode));
}

static void on_writing(void *context, unsigned channel, const uint8_t *bytes, size_t size)
{
    struct foreground *foreground = context;
    if (channel != CHANNEL_TERMINAL)
        return;
    console_progress_clear();
    foreground->line_taken = !size || bytes[size - 1] != '\n';
}

/* Logging in again may take a question on the terminal. */
static void set_unlinked(struct foreground *foreground, bool unlinked)
{
    foreground->unlinked = unlinked;
    keys_hold(&foreground->keys, unlinked);
    if (foreground->channels)
        channels_hold(foreground->channels, CHANNEL_TERMINAL, unlinked);
}

static void on_progress(void *context, const struct recording *state)
{
    struct foreground *foreground = context;
    if (watcher && !watcher(watcher_context, state)) {
        watcher = NULL;
        recorder_stop(foreground->recorder, 0);
    }
    if (state->unlinked != foreground->unlinked)
        set_unlinked(foreground, state->unlinked);
    if (state->unlinked || (foreground->line_taken && !state->exited) ||
        now_ns() - foreground->shown_ns < PROGRESS_EVERY_NS)
        return;
    foreground->shown_ns = now_ns();
    g_autoptr(GString) line = g_string_new(NULL);
    if (foreground->counting)
        g_string_printf(line, "Counting: %.1f s", (double)state->elapsed_us / 1e6);
    else
        g_string_printf(line, "%s %.1f s, %" PRIu64 " samples",
                        foreground->fetching ? "Fetched up to"
                        : !state->sampling   ? "Recorded"
                        : state->paused      ? "Paused:"
                                             : "Recording:",
                        (double)state->elapsed_us / 1e6, state->samples);
    if (state->lost)
        g_string_append_printf(line, ", %" PRIu64 " lost", state->lost);
    if (state->files.received < state->files.wanted) {
        g_autofree char *received = g_format_size(state->files.received);
        g_autofree char *wanted = g_format_size(state->files.wanted);
        g_string_append_printf(line, "; fetching binaries, %s of %s", received, wanted);
    } else if (!state->sampling && !state->exited && foreground->channels) {
        g_string_append(line, "; waiting for the command");
    }
    bool has_keys = foreground->keys.typed && state->sampling;
    console_progress("%s (%s)", line->str,
                     foreground->stopping ? "Ctrl-C again leaves"
                     : has_keys           ? KEYS_HINT
                                          : "Ctrl-C stops");
}

static void on_notice(void *context, const char *message)
{
    console_notice("%s", message);
}

static void on_ended(void *context, struct error *error)
{
    struct foreground *foreground = context;
    foreground->error = error;
    event_base_loopbreak(foreground->base);
}

static void on_signal(int number, short what, void *context)
{
    struct foreground *foreground = context;
    if (number == SIGWINCH) {
        if (stdio_measure(&foreground->stdio))
            recorder_resize(foreground->recorder, &foreground->stdio.size);
    } else if (foreground->fetching || (foreground->stopping && number != SIGHUP)) {
        foreground->abandoned = true;
        event_base_loopbreak(foreground->base);
    } else {
        foreground->stopping = true;
        recorder_stop(foreground->recorder, number);
        if (foreground->unlinked)
            console_notice("stopping when the link is back; Ctrl-C again leaves");
    }
}

static struct error *record(struct foreground *foreground, struct remote *remote, Pb__Start *start,
                            struct result *result)
{
    int journal = -1;
    foreground->counting = start->count_only;
    foreground->fetching = start->retrieve;
    if (result)
        TRY(start->retrieve ? sequel_open(result, start->retrieve, &journal)
                            : result_add_stream(result, start->stream, &journal));
    if (start->launch) {
        stdio_plan(&foreground->stdio, remote_shares_stdio(remote), !*start->launch->keeper);
        start->launch->n_stdio = COUNT_OF(foreground->stdio.modes);
        start->launch->stdio = foreground->stdio.modes;
        start->launch->terminal = &foreground->stdio.size;
    }
    struct recorder_hooks hooks = {.context = foreground,
                                   .begun = on_begun,
                                   .progress = on_progress,
                                   .notice = on_notice,
                                   .writing = on_writing,
                                   .ended = on_ended};
    foreground->recorder = recorder_start(foreground->base, remote, result, journal, start, &hooks);
    loop_run(foreground->base, on_signal, foreground);
    keys_deinit(&foreground->keys);
    stdio_restore(&foreground->stdio);
    console_progress_clear();
    return foreground->error;
}

static const struct result *unused_result;

static void on_early_signal(int number)
{
    if (unused_result)
        result_remove_empty(unused_result); // NOLINT(bugprone-signal-handler,cert-sig30-c)
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

/* Ctrl-C while connecting ends the process, and must not leave an empty result behind. */
static struct error *connect_to(struct event_base *base, const struct remote_options *target,
                                const struct result *result, struct remote **remote)
{
    unused_result = result;
    sighandler_t on_interrupt = signal(SIGINT, on_early_signal);
    sighandler_t on_terminate = signal(SIGTERM, on_early_signal);
    struct error *error = remote_open(base, target, remote);
    (void)signal(SIGINT, on_interrupt);
    (void)signal(SIGTERM, on_terminate);
    return error;
}

struct error *recording_run(const struct remote_options *target, Pb__Start *start,
                            struct result *result, struct recording_outcome *outcome)
{
    *outcome = (struct recording_outcome){0};
    struct foreground foreground = {.stdio.terminal = -1};
    TRY(loop_create(&foreground.base));

    struct remote *remote = NULL;
    struct error *error =
        connect_to(foreground.base, target, start->stream ? NULL : result, &remote);
    if (!error)
        error = record(&foreground, remote, start, result);
    if (foreground.recorder)
        *outcome = (struct recording_outcome){*recorder_state(foreground.recorder),
                                              foreground.abandoned, true, foreground.stopping};
    recorder_destroy(foreground.recorder);
    remote_close(remote);
    event_base_free(foreground.base);
    return error;
}
