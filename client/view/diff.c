#include "client/view/diff.h"

#include "client/view/views.h"

#include <math.h>

#define TEXT_ROWS 20
#define MOST_COLUMNS 32

/* A row's cells with their columns, so that each is defined in one place. */
struct fields {
    struct column columns[MOST_COLUMNS];
    struct cell cells[MOST_COLUMNS];
    size_t count;
    char *text; /* that a cell points to */
};

static void add(struct fields *fields, const char *key, const char *title, enum column_type type,
                struct cell cell)
{
    fields->columns[fields->count] = (struct column){key, title, type};
    fields->cells[fields->count++] = cell;
}

static void add_text(struct fields *fields, const char *key, const char *title, const char *text)
{
    add(fields, key, title, COLUMN_TEXT, (struct cell){.text = text});
}

static void add_decimal(struct fields *fields, const char *key, const char *title, double value)
{
    add(fields, key, title, COLUMN_DECIMAL, (struct cell){.decimal = value});
}

static void add_change(struct fields *fields, const char *key, const char *title, double value)
{
    add(fields, key, title, COLUMN_CHANGE, (struct cell){.decimal = value});
}

static void add_flag(struct fields *fields, const char *key, bool value)
{
    add(fields, key, NULL, COLUMN_FLAG, (struct cell){.count = value});
}

static const char *const presences[] = {"both", "added", "removed", "rare"};

const char *diff_row_note(const struct diff_row *row)
{
    const char *note = row->self.significant || row->total.significant ? "changed" : "";
    if (row->verdict >= VERDICT_IMPROVED)
        note = verdict_names[row->verdict];
    if (row->presence == PRESENCE_ADDED || row->presence == PRESENCE_REMOVED)
        note = presences[row->presence];
    return note;
}

static void add_verdict(struct fields *fields, const struct diff_row *row)
{
    add(fields, NULL, "Note", COLUMN_LITERAL, (struct cell){.text = diff_row_note(row)});
    add_text(fields, "presence", NULL, presences[row->presence]);
    add_text(fields, "verdict", NULL, verdict_names[row->verdict]);
}

static bool shows_waits(const struct diff *diff)
{
    double change = fabs(diff->wait_s[SIDE_NEW] - diff->wait_s[SIDE_BASE]);
    return !g_str_equal(diff->metric, "wait") && diff->in_seconds &&
           change > diff->total.of[SIDE_BASE] / 100;
}

static void add_function(struct fields *fields, const struct diff *diff, const struct diff_row *row)
{
    bool of_lines = diff->options.subject == DIFF_LINES, s = diff->in_seconds;
    add(fields, "function", "Function", COLUMN_FUNCTION, (struct cell){.text = row->name});
    add_text(fields, "module", NULL, row->module);
    if (of_lines) {
        add_text(fields, "file", NULL, row->file);
        add(fields, "base_line", NULL, COLUMN_COUNT, (struct cell){.count = row->line[SIDE_BASE]});
        add(fields, "new_line", NULL, COLUMN_COUNT, (struct cell){.count = row->line[SIDE_NEW]});
    }
    add_decimal(fields, s ? "base_self_s" : "base_self", "Base", row->self.of[SIDE_BASE]);
    add_decimal(fields, s ? "new_self_s" : "new_self", "New", row->self.of[SIDE_NEW]);
    add_change(fields, s ? "self_change_s" : "self_change", "Self", change_size(&row->self));
    add_decimal(fields, s ? "self_margin_s" : "self_margin", "+/-", row->self.margin);
    add_flag(fields, "self_significant", row->self.significant);
    add_decimal(fields, s ? "base_total_s" : "base_total", NULL, row->total.of[SIDE_BASE]);
    add_decimal(fields, s ? "new_total_s" : "new_total", NULL, row->total.of[SIDE_NEW]);
    add_change(fields, s ? "total_change_s" : "total_change", "Total", change_size(&row->total));
    add_decimal(fields, s ? "total_margin_s" : "total_margin", NULL, row->total.margin);
    add_flag(fields, "total_significant", row->total.significant);
    add_decimal(fields, "base_self_wait_s", NULL, row->self_wait_s[SIDE_BASE]);
    add_decimal(fields, "new_self_wait_s", NULL, row->self_wait_s[SIDE_NEW]);
    add_decimal(fields, "base_wait_s", NULL, row->wait_s[SIDE_BASE]);
    add_decimal(fields, "new_wait_s", NULL, row->wait_s[SIDE_NEW]);
    add_change(fields, "wait_change_s", shows_waits(diff) ? "Wait" : NULL,
               row->wait_s[SIDE_NEW] - row->wait_s[SIDE_BASE]);
    add_verdict(fields, row);
    const char *slash = strrchr(row->file, '/');
    if (*row->file)
        fields->text = g_strdup_printf("%s:%u", slash ? slash + 1 : row->file,
                                       row->line[SIDE_NEW] ?: row->line[SIDE_BASE]);
    add_text(fields, NULL, of_lines ? "Line" : "Module", fields->text ?: row->module);
}

static void add_task(struct fields *fields, const struct diff *diff, const struct diff_row *row)
{
    add(fields, "task", "Task", COLUMN_FUNCTION, (struct cell){.text = row->name});
    add_decimal(fields, "base_total_s", "Base", row->total.of[SIDE_BASE]);
    add_decimal(fields, "new_total_s", "New", row->total.of[SIDE_NEW]);
    add_change(fields, "total_change_s", "Change", change_size(&row->total));
    add_decimal(fields, "total_margin_s", "+/-", row->total.margin);
    add_flag(fields, "total_significant", row->total.significant);
    add(fields, "base_count", "Base count", COLUMN_MEASURE,
        (struct cell){.decimal = row->count[SIDE_BASE]});
    add(fields, "new_count", "New count", COLUMN_MEASURE,
        (struct cell){.decimal = row->count[SIDE_NEW]});
    add_decimal(fields, "base_running_s", NULL, row->self.of[SIDE_BASE]);
    add_decimal(fields, "new_running_s", NULL, row->self.of[SIDE_NEW]);
    add_change(fields, "running_change_s", "Running", change_size(&row->self));
    add_decimal(fields, "base_wait_s", NULL, row->wait_s[SIDE_BASE]);
    add_decimal(fields, "new_wait_s", NULL, row->wait_s[SIDE_NEW]);
    add_change(fields, "wait_change_s", "Wait", row->wait_s[SIDE_NEW] - row->wait_s[SIDE_BASE]);
    add_verdict(fields, row);
}

static void add_counter(struct fields *fields, const struct diff *diff, const struct diff_row *row)
{
    struct counter_label label = counter_label(row->counter);
    add_text(fields, "counter", NULL, label.key);
    add(fields, "description", "Counter", COLUMN_FUNCTION,
        (struct cell){.text = label.description});
    add_decimal(fields, "base_mean", "Base", row->total.of[SIDE_BASE] * label.factor);
    add_decimal(fields, "new_mean", "New", row->total.of[SIDE_NEW] * label.factor);
    add_change(fields, "change", "Change", change_size(&row->total) * label.factor);
    add_decimal(fields, "margin", "+/-", row->total.margin * label.factor);
    add_flag(fields, "significant", row->total.significant);
    add_text(fields, "unit", "Unit", label.unit);
    add_text(fields, "presence", NULL, presences[row->presence]);
    const char *note = row->presence == PRESENCE_ADDED     ? "not read in the base"
                       : row->presence == PRESENCE_REMOVED ? "read only in the base"
                       : row->total.significant            ? "changed"
                                                           : "";
    add(fields, NULL, "Note", COLUMN_LITERAL, (struct cell){.text = note});
}

static void describe(struct fields *fields, const struct diff *diff, const struct diff_row *row)
{
    g_clear_pointer(&fields->text, g_free);
    fields->count = 0;
    enum diff_subject subject = diff->options.subject;
    (subject == DIFF_COUNTERS ? add_counter
     : subject == DIFF_TASKS  ? add_task
                              : add_function)(fields, diff, row);
}

void view_diff(const struct diff *diff, const struct diff_view *view)
{
    bool in_text = view->format == FORMAT_TEXT,
         of_counters = diff->options.subject == DIFF_COUNTERS;
    if (in_text)
        print_diff_summary(diff, view);
    struct view_options options = {.out = view->out, .format = view->format, .limit = view->limit};
    size_t most = view_row_limit(&options, of_counters ? SIZE_MAX : TEXT_ROWS), all = 0;
    g_autofree char *members =
        view->format == FORMAT_JSON ? diff_summary_members(diff, view) : NULL;
    struct fields fields = {0};
    describe(&fields, diff, diff->rows.items);
    struct table table =
        table_begin_after(members ?: "", view->out, view->format, fields.columns, fields.count);
    table.markdown = view->markdown;
    VEC_FOREACH(row, &diff->rows) {
        bool is_idle = row->total.of[SIDE_BASE] == 0 && row->total.of[SIDE_NEW] == 0;
        if ((of_counters && (!counter_label(row->counter).key || (in_text && is_idle))) ||
            all++ >= most)
            continue;
        describe(&fields, diff, row);
        table_add(&table, fields.cells);
    }
    table_end(&table);
    g_free(fields.text);
    if (view->markdown && all > most)
        fputc('\n', view->out);
    view_print_footnote(&options, MIN(all, most), all);
}
