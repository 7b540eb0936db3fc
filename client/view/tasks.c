/* The views of what the program and the user said: tasks, their slowest instances, and marks. */
#include "client/query/tasks.h"

#include "client/query/slowest.h"
#include "client/query/summary.h"
#include "client/view/text.h"
#include "client/view/views.h"

#include <inttypes.h>

#define TEXT_ROWS 40
#define CONTRAST_ROWS 15

static void print_caveats(const struct query *query, FILE *out)
{
    uint64_t dropped = 0, unplaced = 0;
    STREAMS_FOREACH(stream, query) {
        dropped += stream->dropped_tasks;
        unplaced += stream->unplaced_tasks;
    }
    if (dropped)
        fprintf(out, "(%" PRIu64 " tasks or marks could not be counted)\n", dropped);
    if (unplaced)
        fprintf(out,
                "(%" PRIu64 " came too fast to be matched with samples, and show as waiting)\n",
                unplaced);
}

static struct error *print_tasks(const struct query *query, const struct view_options *options)
{
    static const char *const kinds[] = {"task", "frame", "event"};
    AUTO(task_totals_deinit) struct task_totals totals;
    TRY(task_totals_init(&totals, query));
    bool unfinished = false, text = options->format == FORMAT_TEXT;
    VEC_FOREACH(row, &totals.rows)
        unfinished |= row->unfinished > 0;
    const struct column columns[] = {
        {"task", "Task", COLUMN_FUNCTION},
        {"count", "Count", COLUMN_COUNT},
        {"total_s", "Total", COLUMN_DURATION},
        {"median_s", "Median", COLUMN_DURATION},
        {"p99_s", "99th", COLUMN_DURATION},
        {"max_s", "Max", COLUMN_DURATION},
        {"running_s", "Running", COLUMN_DURATION},
        {"waiting_s", "Waiting", COLUMN_DURATION},
        {"unfinished", unfinished ? "Unfinished" : NULL, COLUMN_COUNT},
        {"kind", "Kind", COLUMN_TEXT},
    };
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    size_t shown = MIN(totals.rows.count, view_row_limit(options, TEXT_ROWS));
    for (const struct task_total *row = totals.rows.items; table.row_count < shown; row++) {
        const struct task *task = &query->profile->tasks.items[row->task];
        table_add(&table, (struct cell[]){{.text = task->name},
                                          {.count = row->count},
                                          {.decimal = row->total_s},
                                          {.decimal = row->median_s},
                                          {.decimal = row->p99_s},
                                          {.decimal = row->max_s},
                                          {.decimal = row->running_s},
                                          {.decimal = row->total_s - row->running_s},
                                          {.count = row->unfinished},
                                          {.text = kinds[task->kind]}});
    }
    table_end(&table);
    if (text && !shown)
        fputs("(no tasks: a program reports them through ITT or sonde.h)\n", options->out);
    else
        view_print_footnote(options, shown, totals.rows.count);
    if (text)
        print_caveats(query, options->out);
    return NULL;
}

static struct error *print_contrast(const struct query *query, const struct view_options *options)
{
    AUTO(contrast_deinit) struct contrast contrast;
    TRY(contrast_init(&contrast, query));
    if (options->format == FORMAT_TEXT) {
        g_autofree char *slow = text_duration(contrast.slow_s);
        g_autofree char *usual = text_duration(contrast.usual_s);
        fprintf(options->out,
                "\nThe slowest %" PRIu64 " took %s on average, and the other %" PRIu64
                " took %s. In one instance:\n\n",
                contrast.slow_count, slow, contrast.usual_count, usual);
    }
    static const struct column columns[] = {
        {"function", "Function", COLUMN_FUNCTION}, {"extra_self_s", "Extra self", COLUMN_DURATION},
        {"slow_s", "Slow total", COLUMN_DURATION}, {"usual_s", "Usual total", COLUMN_DURATION},
        {"module", "Module", COLUMN_TEXT},         {"self_s", NULL, COLUMN_DECIMAL},
        {"total_s", NULL, COLUMN_DECIMAL},
    };
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    size_t shown = MIN(contrast.rows.count, view_row_limit(options, CONTRAST_ROWS));
    for (const struct contrast_row *row = contrast.rows.items; table.row_count < shown; row++)
        table_add(&table, (struct cell[]){{.text = row->frame.function},
                                          {.decimal = row->extra_self},
                                          {.decimal = row->slow},
                                          {.decimal = row->usual},
                                          {.text = view_module_name(query, &row->frame)},
                                          {.decimal = row->self},
                                          {.decimal = row->total}});
    table_end(&table);
    view_print_footnote(options, shown, contrast.rows.count);
    return NULL;
}

struct error *view_tasks(const struct query *query, const struct view_options *options)
{
    TRY(print_tasks(query, options));
    return query->filter->slowest && options->format == FORMAT_TEXT ? print_contrast(query, options)
                                                                    : NULL;
}

struct error *view_slowest(const struct query *query, const struct view_options *options)
{
    return (options->format == FORMAT_TEXT ? view_tasks : print_contrast)(query, options);
}

struct error *view_marks(const struct query *query, const struct view_options *options)
{
    bool several = has_several_hosts(query);
    const struct column columns[] = {
        {"time_s", "Time s", COLUMN_DECIMAL},
        {several ? "host" : NULL, several ? "Host" : NULL, COLUMN_TEXT},
        {"text", "Mark", COLUMN_TEXT}};
    AUTO(summary_deinit) struct summary summary;
    TRY(summary_init(&summary, query));
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    size_t shown = MIN(summary.marks.count, view_row_limit(options, SIZE_MAX));
    for (const struct mark *mark = summary.marks.items; table.row_count < shown; mark++)
        table_add(&table, (struct cell[]){{.decimal = (double)mark->time_us / 1e6},
                                          {.text = mark->host},
                                          {.text = mark->text}});
    table_end(&table);
    if (options->format == FORMAT_TEXT && !shown)
        fputs("(no marks: `sonde session mark` sets one)\n", options->out);
    else
        view_print_footnote(options, shown, summary.marks.count);
    return NULL;
}
