#include "client/view/event_columns.h"

#include "client/view/text.h"

#include <math.h>

#define NUMBER_WIDTH 7
#define FUNCTION_WIDTH 20

void wide_add_columns(struct wide_table *wide, const struct column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&wide->columns, columns[i]);
}

/* A heading is written as it is, so it gets only what is harmless in every format. */
static char *heading_for(const char *name)
{
    char *heading = g_strconcat(g_ascii_isalnum(*name) ? "" : "_", name, NULL);
    return g_strcanon(heading, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.:/=", '_');
}

void wide_add_event_columns(struct wide_table *wide, const struct query *query, const char *only)
{
    wide->first_event = wide->columns.count;
    for (size_t id = METRIC_FIRST_EVENT; id < query->profile->metrics.count; id++) {
        const struct metric *metric = &query->profile->metrics.items[id];
        char *heading = heading_for(metric->name);
        bool hidden = metric->is_part || g_strcmp0(metric->name, query->filter->metric) == 0 ||
                      (only && !g_str_equal(metric->name, only));
        VEC_PUSH(&wide->texts, heading);
        VEC_PUSH(&wide->columns, {heading, hidden ? NULL : heading, COLUMN_COUNT});
    }
}

static void fit_events(struct wide_table *wide, size_t line)
{
    size_t used = FUNCTION_WIDTH, shown = 0;
    for (size_t i = 0; i < wide->first_event + wide->texts.count; i++) {
        struct column *column = &wide->columns.items[i];
        if (!column->title || column->type == COLUMN_NOTE)
            continue;
        used += MAX(strlen(column->title), NUMBER_WIDTH) + 2;
        if (i >= wide->first_event && shown++ && used > line) {
            column->title = NULL;
            wide->crowded_out++;
        }
    }
}

void wide_begin(struct wide_table *wide, FILE *out, enum format format)
{
    if (format == FORMAT_TEXT)
        fit_events(wide, terminal_of(out).width);
    wide->table = table_begin(out, format, wide->columns.items, wide->columns.count);
}

void wide_add_cells(struct wide_table *wide, const struct cell *cells, size_t count)
{
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&wide->cells, cells[i]);
}

struct cell count_cell(double count)
{
    return (struct cell){.count = (uint64_t)fmin(round(count), 0x1p63)};
}

void wide_add_events(struct wide_table *wide, const double *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&wide->cells, count_cell(events[i]));
}

void wide_end_row(struct wide_table *wide)
{
    table_add(&wide->table, wide->cells.items);
    wide->cells.count = 0;
}

void wide_end(struct wide_table *wide)
{
    table_end(&wide->table);
    if (wide->crowded_out)
        fprintf(wide->table.out, "(no room for %zu of the events; see --metric or --format csv)\n",
                wide->crowded_out);
    VEC_FOREACH(text, &wide->texts)
        g_free(*text);
    VEC_DEINIT(&wide->texts);
    VEC_DEINIT(&wide->columns);
    VEC_DEINIT(&wide->cells);
}
