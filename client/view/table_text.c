#include "client/view/table_text.h"

#include "client/view/text.h"

#define GAP 2
#define INLINED_MARK " (inlined)"
#define BRIEF_INLINED_MARK " [i]"
#define MIN_TEXT_WIDTH 10
#define MIN_FUNCTION_WIDTH 22
#define LEADING_COLUMNS 3 /* which are shown however narrow the terminal is */
/* Even in a file, a line of some C++ names would be unreadable. CSV and JSON have them whole. */
#define MAX_FUNCTION_WIDTH 160

struct layout {
    struct terminal terminal;
    size_t *widths; /* 0 for a column that is not in the grid */
    const struct column *function;
    size_t function_width, indent_step;
};

static const struct cell *row_of(const struct table *table, size_t row)
{
    return &table->held.items[row * table->column_count];
}

static void measure(struct layout *layout, const struct table *table, size_t *deepest)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (!column->title || column->type == COLUMN_NOTE)
            continue;
        size_t width = text_width(column->title);
        for (size_t row = 0; row < table->row_count; row++) {
            const struct cell *cell = &row_of(table, row)[i];
            width = MAX(width, text_width(cell->text) + (size_t)cell->indent * 2 +
                                   (cell->inlined ? strlen(INLINED_MARK) : 0));
            *deepest = MAX(*deepest, cell->indent);
        }
        if (column->type == COLUMN_FUNCTION) {
            layout->function = column;
            layout->function_width = width;
        } else {
            layout->widths[i] = width;
        }
    }
}

static bool is_all_zero(const struct table *table, size_t column)
{
    for (size_t row = 0; row < table->row_count; row++) {
        const char *text = row_of(table, row)[column].text;
        if (text[strspn(text, "0.")])
            return false;
    }
    return true;
}

/* Leaves out columns of figures, from the right, until the rest take `room`. Gives what they take.
 */
static size_t drop_figures(struct layout *layout, const struct table *table, size_t used,
                           size_t room, bool only_zeroes)
{
    size_t first = 0;
    for (size_t shown = 0; first < table->column_count && shown < LEADING_COLUMNS; first++)
        shown += layout->widths[first] != 0;
    for (size_t i = table->column_count; i-- > first && used > room;) {
        enum column_type type = table->columns[i].type;
        bool is_figure = type >= COLUMN_DECIMAL && (type < COLUMN_COUNT || layout->function);
        if (layout->widths[i] && is_figure && (!only_zeroes || is_all_zero(table, i))) {
            used -= layout->widths[i] + GAP;
            layout->widths[i] = 0;
        }
    }
    return used;
}

/* The function gets half of the line if it needs that, at the cost of zeroes and of other text. */
static void fit(struct layout *layout, const struct table *table, size_t deepest)
{
    size_t line = layout->terminal.width, used = 0;
    for (size_t i = 0; i < table->column_count; i++)
        used += layout->widths[i] ? layout->widths[i] + GAP : 0;
    size_t wanted = MIN(layout->function_width, line * 9 / 20);
    used = drop_figures(layout, table, used, line - wanted, true);
    for (; used + wanted > line; used--) {
        size_t *widest = NULL;
        for (size_t i = 0; i < table->column_count; i++) {
            if (table->columns[i].type == COLUMN_TEXT &&
                layout->widths[i] > (widest ? *widest : MIN_TEXT_WIDTH))
                widest = &layout->widths[i];
        }
        if (!widest)
            break;
        --*widest;
    }
    size_t room =
        layout->function ? line - MIN(layout->function_width, MIN_FUNCTION_WIDTH) : line + GAP;
    used = drop_figures(layout, table, used, room, false);
    layout->function_width = CLAMP(line - MIN(used, line), MIN_TEXT_WIDTH, MAX_FUNCTION_WIDTH);
    layout->indent_step = deepest * 2 <= layout->function_width / 2 ? 2 : 1;
}

static void append_spaces(GString *line, size_t count)
{
    while (count--)
        g_string_append_c(line, ' ');
}

static void append_function(GString *line, const struct layout *layout, const struct cell *cell)
{
    /* A tree too deep for the column starts again at the left, behind the levels left out. */
    size_t start = line->len, room = layout->function_width / 2;
    size_t indent = cell->indent * layout->indent_step;
    if (indent > room) {
        g_string_append_printf(line, "+%zu ", indent - indent % room);
        indent %= room;
    }
    append_spaces(line, indent);
    size_t width = layout->function_width - MIN(line->len - start, layout->function_width);
    bool is_tight =
        width < MIN(text_width(cell->text) + strlen(INLINED_MARK), 4 * strlen(INLINED_MARK));
    const char *mark = is_tight ? BRIEF_INLINED_MARK : INLINED_MARK;
    bool marked = cell->inlined && width > strlen(INLINED_MARK);
    g_autofree char *name = text_cut_function(cell->text, width - (marked ? strlen(mark) : 0));
    g_string_append(line, name);
    if (marked)
        g_string_append_printf(line, "%s%s%s", terminal_style(&layout->terminal, STYLE_FAINT), mark,
                               terminal_style(&layout->terminal, STYLE_PLAIN));
}

/* With no cells, the titles. */
static const char *format_row(const struct layout *layout, const struct table *table,
                              const struct cell *cells)
{
    GString *line = g_string_truncate(table->line, 0);
    for (size_t i = 0; i < table->column_count; i++) {
        if (!layout->widths[i])
            continue;
        const struct column *column = &table->columns[i];
        g_autofree char *text = text_cut(cells ? cells[i].text : column->title, layout->widths[i]);
        size_t padding = layout->widths[i] - text_width(text);
        size_t before = column->type == COLUMN_TEXT ? 0 : padding;
        append_spaces(line, before);
        g_string_append(line, text);
        append_spaces(line, padding - before + GAP);
    }
    if (layout->function)
        append_function(line, layout,
                        cells ? &cells[layout->function - table->columns]
                              : &(struct cell){.text = layout->function->title});
    return g_strchomp(line->str);
}

void table_print_text(const struct table *table)
{
    AUTO_FREE size_t *widths = xcalloc(table->column_count, sizeof(*widths));
    struct layout layout = {.terminal = terminal_of(table->out), .widths = widths};
    size_t deepest = 0;
    measure(&layout, table, &deepest);
    fit(&layout, table, deepest);

    fprintf(table->out, "%s%s%s\n", terminal_style(&layout.terminal, STYLE_STRONG),
            format_row(&layout, table, NULL), terminal_style(&layout.terminal, STYLE_PLAIN));
    for (size_t row = 0; row < table->row_count; row++) {
        const struct cell *cells = row_of(table, row);
        fprintf(table->out, "%s\n", format_row(&layout, table, cells));
        for (size_t i = 0; i < table->column_count; i++) {
            if (table->columns[i].type != COLUMN_NOTE || !cells[i].text || !*cells[i].text)
                continue;
            int indent = fprintf(table->out, "%*s%s: ", 5 * GAP, "", table->columns[i].title);
            text_wrap(table->out, cells[i].text, (size_t)MAX(indent, 0), layout.terminal.width);
        }
    }
}
