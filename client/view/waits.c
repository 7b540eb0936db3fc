/* The views of time off the CPU: waits, locks, threads and concurrency. */
#include "client/query/wait_groups.h"
#include "client/view/event_columns.h"
#include "client/view/views.h"

#include <math.h>

#define TEXT_ROWS 40
#define BAR_WIDTH 40

static struct error *check_waits(const struct query *query)
{
    if (!query->profile->has_waits)
        return error_new("this result has no waits; record again without --no-waits");
    AUTO(selection_deinit) struct selection selection;
    return selection_init(&selection, query);
}

static struct cell percent_cell(double part, double whole)
{
    return (struct cell){.decimal = whole > 0 ? 100 * part / whole : 0};
}

static const char *host_of(const struct query *query, const struct thread *thread)
{
    return query->profile->streams.items[thread->stream].host;
}

static void end_table(struct table *table, const struct view_options *options, size_t all,
                      const char *if_empty)
{
    size_t shown = table->row_count;
    table_end(table);
    if (all)
        view_print_footnote(options, shown, all);
    else if (options->format == FORMAT_TEXT)
        fprintf(options->out, "(%s)\n", if_empty);
}

struct error *view_waits(const struct query *query, const struct view_options *options)
{
    TRY(check_waits(query));
    AUTO(thread_times_deinit) struct thread_times times;
    thread_times_init(&times, query);
    AUTO(wait_groups_deinit) struct wait_groups groups;
    wait_groups_by_cause(&groups, query, &times);
    const struct column columns[] = {
        {"wait_s", "Wait s", COLUMN_DECIMAL},
        {"percent", "%", COLUMN_PERCENT},
        {"count", "Waits", COLUMN_COUNT},
        {"threads", "Threads", COLUMN_COUNT},
        {"idle", times.idle_count ? "Idle" : NULL, COLUMN_FLAG},
        {"cause", "Cause", COLUMN_TEXT},
        {"object", "Object", COLUMN_TEXT},
        {"caller", "Caller", COLUMN_FUNCTION},
        {"called", NULL, COLUMN_TEXT},
    };
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    size_t shown = MIN(groups.rows.count, view_row_limit(options, TEXT_ROWS));
    for (const struct wait_group *row = groups.rows.items; table.row_count < shown; row++) {
        double whole = row->idle ? times.idle_s : times.active.runnable_s + times.active.blocked_s;
        table_add(&table, (struct cell[]){{.decimal = row->seconds},
                                          percent_cell(row->seconds, whole),
                                          count_cell(row->count),
                                          {.count = row->threads.count},
                                          {.count = row->idle},
                                          {.text = row->cause},
                                          {.text = row->object},
                                          {.text = row->caller.function},
                                          {.text = row->caller.called}});
    }
    end_table(&table, options, groups.rows.count, "no waits");
    return NULL;
}

struct error *view_locks(const struct query *query, const struct view_options *options)
{
    static const char *const kinds[] = {[LOCK_UNKNOWN] = "futex", [LOCK_MUTEX] = "mutex",
                                        [LOCK_RWLOCK] = "rwlock", [LOCK_SEMAPHORE] = "semaphore",
                                        [LOCK_SPIN] = "spin",     [LOCK_FILE] = "file",
                                        [LOCK_GIL] = "gil"};
    const struct column columns[] = {
        {"wait_s", "Wait s", COLUMN_DECIMAL},
        {"count", "Waits", COLUMN_COUNT},
        {"spin_s", "Spin s", COLUMN_DECIMAL},
        {"waiters", "Waiters", COLUMN_COUNT},
        {"kind", "Kind", COLUMN_TEXT},
        {"lock", "Lock", COLUMN_TEXT},
        {"holder", NULL, COLUMN_TEXT},
        {"holder_tid", NULL, COLUMN_COUNT},
        {NULL, "Holder", COLUMN_TEXT},
        {"caller", "Caller", COLUMN_FUNCTION},
        {"pid", NULL, COLUMN_COUNT},
        {"host", has_several_hosts(query) ? "Host" : NULL, COLUMN_TEXT},
    };
    TRY(check_waits(query));
    AUTO(wait_groups_deinit) struct wait_groups groups;
    wait_groups_by_lock(&groups, query);
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    size_t shown = MIN(groups.rows.count, view_row_limit(options, TEXT_ROWS));
    for (const struct wait_group *row = groups.rows.items; table.row_count < shown; row++) {
        g_autofree char *holder = g_strdup_printf("%s (%u)", row->holder_name, row->holder);
        table_add(&table, (struct cell[]){{.decimal = row->seconds},
                                          count_cell(row->count),
                                          {.decimal = row->spin_s},
                                          {.count = row->threads.count},
                                          {.text = kinds[row->caller.lock]},
                                          {.text = row->object},
                                          {.text = row->holder ? row->holder_name : ""},
                                          {.count = row->holder},
                                          {.text = row->holder ? holder : ""},
                                          {.text = row->caller.function},
                                          {.count = row->waiter->pid},
                                          {.text = host_of(query, row->waiter)}});
    }
    end_table(&table, options, groups.rows.count, "no lock was waited for");
    return NULL;
}

struct error *view_concurrency(const struct query *query, const struct view_options *options)
{
    static const struct column columns[] = {{"running", "Running at once", COLUMN_COUNT},
                                            {"seconds", "Time s", COLUMN_DECIMAL},
                                            {"percent", "%", COLUMN_PERCENT},
                                            {NULL, " ", COLUMN_TEXT}};
    AUTO(selection_deinit) struct selection selection;
    TRY(selection_init(&selection, query));
    seconds_list levels = {0};
    concurrency_of(query, &levels);
    double total = 0;
    VEC_FOREACH(seconds, &levels)
        total += *seconds;
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    for (size_t level = 0; level < levels.count; level++) {
        double seconds = levels.items[level];
        g_autofree char *bar = g_strnfill(saturate(round(BAR_WIDTH * seconds / total)), '#');
        table_add(&table, (struct cell[]){{.count = level},
                                          {.decimal = seconds},
                                          percent_cell(seconds, total),
                                          {.text = bar}});
    }
    table_end(&table);
    VEC_DEINIT(&levels);
    return NULL;
}

/* By time on a CPU, or by the metric if it is one of waiting. Idle threads, and then none, last. */
static int compare_threads(const void *left, const void *right, void *metric)
{
    const struct thread_time *pair[] = {left, right};
    double weight[2];
    for (size_t i = 0; i < 2; i++) {
        struct time_split split = pair[i]->split;
        weight[i] = g_strcmp0(metric, "wall") == 0   ? time_split_total(split)
                    : g_strcmp0(metric, "wait") == 0 ? split.runnable_s + split.blocked_s
                                                     : split.running_s;
    }
    if (!pair[0]->thread || !pair[1]->thread)
        return !pair[0]->thread - !pair[1]->thread;
    return pair[0]->idle - pair[1]->idle ?: (weight[0] < weight[1]) - (weight[0] > weight[1])
           ?: (pair[0]->thread->tid > pair[1]->thread->tid) - (pair[0]->thread->tid < pair[1]->thread->tid);
}

struct error *view_threads(const struct query *query, const struct view_options *options)
{
    AUTO(selection_deinit) struct selection selection;
    TRY(selection_init(&selection, query));
    AUTO(thread_times_deinit) struct thread_times times;
    thread_times_init(&times, query);
    qsort_r(times.lives, times.count, sizeof(*times.lives), compare_threads,
            (void *)query->filter->metric);
    const struct column columns[] = {
        {"running_s", "Running s", COLUMN_DECIMAL},
        {"runnable_s", "For a CPU s", COLUMN_DECIMAL},
        {"blocked_s", "Blocked s", COLUMN_DECIMAL},
        {"total_s", "Total s", COLUMN_DECIMAL},
        {"waits", "Waits", COLUMN_COUNT},
        {"idle", times.idle_count ? "Idle" : NULL, COLUMN_FLAG},
        {"host", has_several_hosts(query) ? "Host" : NULL, COLUMN_TEXT},
        {"pid", "PID", COLUMN_COUNT},
        {"tid", "TID", COLUMN_COUNT},
        {"process", "Process", COLUMN_TEXT},
        {"thread", "Thread", COLUMN_TEXT},
    };
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    size_t all = times.active_count + times.idle_count;
    size_t shown = MIN(all, view_row_limit(options, TEXT_ROWS));
    for (const struct thread_time *row = times.lives; table.row_count < shown; row++) {
        double unknown = query->profile->streams.items[row->thread->stream].has_waits ? 0 : NAN;
        table_add(&table, (struct cell[]){{.decimal = row->split.running_s},
                                          {.decimal = row->split.runnable_s + unknown},
                                          {.decimal = row->split.blocked_s + unknown},
                                          {.decimal = time_split_total(row->split) + unknown},
                                          count_cell(row->waits),
                                          {.count = row->idle},
                                          {.text = host_of(query, row->thread)},
                                          {.count = row->thread->pid},
                                          {.count = row->thread->tid},
                                          {.text = row->thread->process},
                                          {.text = row->thread->name}});
    }
    end_table(&table, options, all, "no threads");
    if (options->format != FORMAT_TEXT)
        return NULL;
    fputc('\n', options->out);
    return view_concurrency(query, options);
}
