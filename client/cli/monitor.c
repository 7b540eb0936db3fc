#include "client/cli/monitor.h"

#include "client/cli/console.h"
#include "client/cli/reading.h"
#include "client/view/text.h"
#include "common/clock.h"

#include <inttypes.h>

#define PLAIN_ROWS 15
#define LINES_BESIDE_ROWS 6
/* Most pictures are ready within this, and are then shown at once instead of a batch later. */
#define PATIENCE_US 100000
/* Batches come about twice this far apart, so the nearest to a due time is at most this early. */
#define EARLY_US 250000

struct picture {
    char *text;
    struct error *error;
    uint64_t cost_us;
};

static bool is_panel(const struct monitor *monitor)
{
    return terminal_of(monitor->options.out).interactive && terminal_of(stderr).interactive;
}

static struct error *print_table(const struct monitor *monitor, const struct query *query,
                                 FILE *out)
{
    AUTO(selection_deinit) struct selection selection;
    TRY(selection_init(&selection, query));
    double begin_s = (double)query->filter->begin_us / 1e6;
    double end_s = (double)query->profile->streams.items->end_us / 1e6;
    fprintf(out, "From %.1f to %.1f s: %.3f s of %s time", begin_s, end_s, selection.total,
            g_str_equal(selection.metric, "cpu") ? "CPU" : selection.metric);
    if (selection.grain > 0 && end_s > begin_s)
        fprintf(out, ", %.0f%% of a CPU, %" PRIu64 " samples",
                100 * selection.total / (end_s - begin_s), selection.samples);
    fputc('\n', out);

    struct view_options options = monitor->options;
    size_t height = terminal_of(out).height;
    options.out = out;
    if (!options.limit)
        options.limit =
            height ? MAX(height, LINES_BESIDE_ROWS + 1) - LINES_BESIDE_ROWS : PLAIN_ROWS;
    return (options.group_by.count ? view_groups : view_hotspots)(query, &options);
}

static struct error *describe(struct monitor *monitor, const GByteArray *journal,
                              const struct finalize_options *options, FILE *out)
{
    AUTO(reading_deinit) struct reading reading = {0};
    struct profile *profile = &reading.profile;
    TRY(profile_load_journal(monitor->result, cursor_over(journal->data, journal->len), profile));
    TRY(live_files_follow(&monitor->files, monitor->result, profile));
    TRY(names_finalize(monitor->result, profile, options, &reading.names));
    struct filter filter = monitor->filter;
    uint64_t end_us = profile->streams.items->end_us;
    filter.begin_us = end_us - MIN(end_us, monitor->window_us);
    return print_table(monitor, &(struct query){profile, reading.names, &filter}, out);
}

static void *paint(void *context)
{
    struct monitor *monitor = context;
    struct picture *picture = NEW(struct picture);
    uint64_t began_ns = now_ns();
    size_t size;
    FILE *out = open_memstream(&picture->text, &size);
    terminal_imitate(monitor->options.out);
    picture->error = describe(monitor, monitor->painted,
                              &(struct finalize_options){.cancelled = &monitor->cancelled}, out);
    (void)fclose(out);
    picture->cost_us = (now_ns() - began_ns) / NS_PER_US;
    /* Here a reader that stalls holds up only the next table. */
    if (!picture->error && !is_panel(monitor)) {
        fprintf(monitor->options.out, "%s\n", picture->text);
        (void)fflush(monitor->options.out);
    }
    g_async_queue_push(monitor->pictures, picture);
    return NULL;
}

static void release_painter(struct monitor *monitor)
{
    g_thread_join(TAKE(monitor->painter));
    g_byte_array_unref(TAKE(monitor->painted));
}

static void picture_destroy(void *pointer)
{
    struct picture *picture = pointer;
    free(picture->text);
    error_destroy(picture->error);
    free(picture);
}

static void collect(struct monitor *monitor, uint64_t patience_us)
{
    struct picture *picture = g_async_queue_timeout_pop(monitor->pictures, patience_us);
    if (!picture)
        return;
    release_painter(monitor);
    monitor->error = TAKE(picture->error);
    /* However large the window, the workstation keeps half of a CPU. */
    monitor->due_us =
        MAX(monitor->due_us, monitor->journal.end_us + MIN(picture->cost_us, monitor->window_us));
    if (!monitor->error && is_panel(monitor))
        console_set_panel(g_strchomp(picture->text));
    picture_destroy(picture);
}

bool monitor_tick(void *context, const struct recording *state)
{
    struct monitor *monitor = context;
    if (monitor->painter)
        collect(monitor, 0);
    struct error *error = live_journal_take(&monitor->journal, monitor->result, monitor->window_us);
    if (monitor->error)
        error_destroy(error);
    else
        monitor->error = error;
    uint64_t now_us = monitor->journal.end_us;
    if (monitor->error || (!monitor->painter && ferror(monitor->options.out)))
        return false;
    if (monitor->painter || !state->sampling || now_us < EARLY_US ||
        now_us + EARLY_US <= monitor->due_us)
        return true;
    monitor->due_us = MAX(monitor->due_us, now_us - EARLY_US) + monitor->interval_us;
    monitor->pictures = monitor->pictures ?: g_async_queue_new_full(picture_destroy);
    monitor->painted = live_journal_copy(&monitor->journal);
    monitor->painter = g_thread_new("painter", paint, monitor);
    collect(monitor, is_panel(monitor) ? PATIENCE_US : 0);
    return true;
}

static void stop_painting(struct monitor *monitor)
{
    monitor->cancelled = true;
    if (monitor->painter)
        release_painter(monitor);
    console_set_panel(NULL);
}

struct error *monitor_finish(struct monitor *monitor)
{
    stop_painting(monitor);
    TRY(TAKE(monitor->error));
    if (ferror(monitor->options.out))
        return NULL;
    TRY(live_journal_take(&monitor->journal, monitor->result, monitor->window_us));
    g_autoptr(GByteArray) journal = live_journal_copy(&monitor->journal);
    return describe(monitor, journal, &(struct finalize_options){0}, monitor->options.out);
}

void monitor_deinit(struct monitor *monitor)
{
    stop_painting(monitor);
    g_clear_pointer(&monitor->pictures, g_async_queue_unref);
    live_journal_deinit(&monitor->journal);
    live_files_deinit(&monitor->files);
    error_destroy(monitor->error);
}
