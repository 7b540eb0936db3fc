#include "client/view/totals.h"

#include "client/query/ratios.h"
#include "client/store/event_totals.h"

#include <math.h>

#define NUMBER_SIZE 48

static const struct column columns[] = {
    {"event", "Event", COLUMN_TEXT},
    {"count", NULL, COLUMN_LITERAL},
    {NULL, "Count", COLUMN_LITERAL},
    {"unit", "", COLUMN_TEXT},
    {"per_second", NULL, COLUMN_DECIMAL},
    {NULL, "Per second", COLUMN_LITERAL},
    {"running_percent", NULL, COLUMN_PERCENT},
    {"user_only", NULL, COLUMN_FLAG},
    {NULL, "", COLUMN_TEXT},
};

/* Whole for a count of events, and with commas for a reader. */
static const char *spell(char text[NUMBER_SIZE], double value, bool whole, bool grouped)
{
    char digits[NUMBER_SIZE / 3 * 2];
    g_snprintf(digits, sizeof(digits), "%.*f", whole ? 0 : grouped ? 3 : 6, value);
    size_t before_point = strcspn(digits, "."), length = 0;
    for (size_t i = 0; digits[i]; i++) {
        if (grouped && i && i < before_point && (before_point - i) % 3 == 0)
            text[length++] = ',';
        text[length++] = digits[i];
    }
    text[length] = '\0';
    return text;
}

static char *remark_on(const struct event_total *total)
{
    const char *mode = total->user_only ? "user mode only" : "";
    if (total->running == 0)
        return g_strdup("never had a counter; name fewer events");
    if (total->running == 1)
        return g_strdup(mode);
    return g_strdup_printf("scaled from %.1f%% of the time%s%s", 100 * total->running,
                           *mode ? ", " : "", mode);
}

/* With no `elapsed_s`, it is no count of events. */
static void add_row(struct table *table, const char *name, struct event_total total,
                    double elapsed_s)
{
    char plain[NUMBER_SIZE], grouped[NUMBER_SIZE], rate[NUMBER_SIZE];
    bool known = !isnan(total.count), is_clock = g_str_equal(total.unit, "ns");
    bool whole = elapsed_s > 0 && (!*total.unit || is_clock);
    double per_second = elapsed_s > 0 ? total.count / elapsed_s : NAN;
    g_autofree char *remark = is_clock && elapsed_s > 0
                                  ? g_strdup_printf("%.2f CPUs", per_second / 1e9)
                                  : remark_on(&total);
    const char *unknown = table->format == FORMAT_JSON ? "null" : "";
    table_add(table,
              (struct cell[]){
                  {.text = name},
                  {.text = known ? spell(plain, total.count, whole, false) : unknown},
                  {.text = known ? spell(grouped, total.count, whole, true) : "-"},
                  {.text = total.unit},
                  {.decimal = per_second},
                  {.text = isnan(per_second) || is_clock
                               ? ""
                               : spell(rate, per_second, per_second >= 10 || !per_second, true)},
                  {.decimal = elapsed_s > 0 ? 100 * total.running : NAN},
                  {.count = total.user_only && !is_clock},
                  {.text = remark},
              });
}

void view_totals(const Pb__Totals *totals, double elapsed_s, const struct view_options *options)
{
    AUTO_FREE const char **names = xcalloc(totals->n_events, sizeof(*names));
    AUTO_FREE double *values = xcalloc(totals->n_events, sizeof(*values));
    struct table table = table_begin(options->out, options->format, columns, COUNT_OF(columns));
    for (size_t i = 0; i < totals->n_events; i++) {
        struct event_total total = event_total_from(totals->events[i]);
        names[i] = totals->events[i]->name;
        values[i] = total.count;
        add_row(&table, names[i], total, fmax(elapsed_s, 1e-6));
    }
    struct event_counts counts = {names, values, totals->n_events};
    for (const struct ratio *ratio = ratios; ratio->key; ratio++) {
        double value = ratio_value(ratio, &counts);
        if (!isnan(value))
            add_row(&table, ratio->key, (struct event_total){value, 1, ratio->unit, false}, 0);
    }
    add_row(&table, "elapsed", (struct event_total){elapsed_s, 1, "s", false}, 0);
    table_end(&table);
}
