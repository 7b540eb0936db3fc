#include "client/view/table.h"

#include "client/view/table_markdown.h"
#include "client/view/table_text.h"
#include "client/view/text.h"

#include <inttypes.h>
#include <math.h>

const char *const format_names[] = {
    [FORMAT_TEXT] = "text", [FORMAT_CSV] = "csv", [FORMAT_JSON] = "json", NULL};

static bool holds_text(enum column_type type)
{
    return type == COLUMN_TEXT || type == COLUMN_FUNCTION || type == COLUMN_NOTE;
}

/* GLib's own appending would take a third of the time of a large table. */
static inline void append(GString *line, const char *bytes, size_t size)
{
    if (line->len + size >= line->allocated_len) {
        g_string_append_len(line, bytes, (gssize)size);
        return;
    }
    memcpy(line->str + line->len, bytes, size);
    line->str[line->len += size] = 0;
}

static void append_string(GString *line, enum format format, const char *text)
{
    const char *end = text;
    while (*end >= ' ' && *end <= '~')
        end++;
    g_autofree char *copy = *end ? text_safe(text) : NULL;
    const char *safe = copy ?: text;
    bool json = format == FORMAT_JSON, quoted = json || strpbrk(safe, "\",;");
    if (quoted)
        g_string_append_c(line, '"');
    /* A spreadsheet would run it as a formula, quoted or not. */
    if (!json && strspn(safe + strspn(safe, " "), "=+-@"))
        g_string_append_c(line, '\'');
    for (const char *at = safe; *at;) {
        size_t plain = strcspn(at, json ? "\"\\" : "\"");
        append(line, at, plain);
        at += plain;
        if (*at) {
            g_string_append_c(line, json ? '\\' : '"');
            g_string_append_c(line, *at++);
        }
    }
    if (quoted)
        g_string_append_c(line, '"');
}

/* printf would take most of the time of a large report. */
void append_digits(GString *line, uint64_t number, size_t places)
{
    char digits[32], *at = digits + sizeof(digits);
    for (size_t place = 0; number || place <= places; place++, number /= 10) {
        if (place && place == places)
            *--at = '.';
        *--at = (char)('0' + number % 10);
    }
    append(line, at, (size_t)(digits + sizeof(digits) - at));
}

static void append_cell(GString *line, enum format format, enum column_type type, struct cell cell)
{
    if (type == COLUMN_CHANGE && cell.decimal < 0) {
        cell.decimal = -cell.decimal;
        g_string_append(line, cell.decimal < 5e-10 ? "" : "-");
    }
    if (holds_text(type))
        append_string(line, format, cell.text);
    else if (type == COLUMN_LITERAL)
        g_string_append(line, cell.text);
    else if (type == COLUMN_FLAG)
        g_string_append(line, cell.count ? "true" : "false");
    else if (type == COLUMN_COUNT && cell.count != COUNT_UNKNOWN)
        append_digits(line, cell.count, 0);
    else if (type == COLUMN_ADDRESS)
        g_string_append_printf(line, format == FORMAT_JSON ? "\"0x%" PRIx64 "\"" : "0x%" PRIx64,
                               cell.count);
    else if (type == COLUMN_COUNT || isnan(cell.decimal))
        g_string_append(line, format == FORMAT_JSON ? "null" : "");
    else if (cell.decimal >= 1e9)
        g_string_append_printf(line, "%.0f", cell.decimal);
    else if (type == COLUMN_PERCENT || type == COLUMN_MEASURE)
        append_digits(line, (uint64_t)llround(cell.decimal * 1e4), 4);
    else
        append_digits(line, (uint64_t)llround(cell.decimal * 1e9), 9);
}

/* With no cells, CSV's heading. */
static void write_row(struct table *table, const struct cell *cells)
{
    bool json = table->format == FORMAT_JSON;
    GString *line = g_string_assign(table->line, !json              ? ""
                                                 : table->row_count ? ",\n  {"
                                                                    : "\n  {");
    size_t separator = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (!column->key)
            continue;
        append(line, ", ", separator);
        separator = json ? 2 : 1;
        if (json) {
            append(line, "\"", 1);
            append(line, column->key, strlen(column->key));
            append(line, "\": ", 3);
        }
        if (cells)
            append_cell(line, table->format, column->type, cells[i]);
        else
            g_string_append(line, column->key);
    }
    g_string_append_c(line, json ? '}' : '\n');
    fwrite(line->str, 1, line->len, table->out);
}

struct table table_begin(FILE *out, enum format format, const struct column *columns, size_t count)
{
    return table_begin_after("", out, format, columns, count);
}

struct table table_begin_after(const char *members, FILE *out, enum format format,
                               const struct column *columns, size_t count)
{
    struct table table = {.out = out,
                          .format = format,
                          .columns = columns,
                          .column_count = count,
                          .line = g_string_new(NULL)};
    if (format == FORMAT_JSON)
        fprintf(out, "{%s\"rows\": [", members);
    else if (format == FORMAT_CSV)
        write_row(&table, NULL);
    return table;
}

/* How a cell reads in text. */
static char *cell_text(enum column_type type, struct cell cell)
{
    switch (type) {
    case COLUMN_DECIMAL:
        return isnan(cell.decimal) ? g_strdup("-") : g_strdup_printf("%.3f", cell.decimal);
    case COLUMN_CHANGE:
        return isnan(cell.decimal)         ? g_strdup("-")
               : fabs(cell.decimal) < 5e-4 ? g_strdup("0")
                                           : g_strdup_printf("%+.3f", cell.decimal);
    case COLUMN_DURATION:
        return isnan(cell.decimal) ? g_strdup("-") : text_duration(cell.decimal);
    case COLUMN_MEASURE:
        return isnan(cell.decimal) ? g_strdup("-") : g_strdup_printf("%.1f", cell.decimal);
    case COLUMN_PERCENT:
        return isnan(cell.decimal) ? g_strdup("-") : g_strdup_printf("%.1f%%", cell.decimal);
    case COLUMN_COUNT:
        return cell.count == COUNT_UNKNOWN ? g_strdup("-")
                                           : g_strdup_printf("%" PRIu64, cell.count);
    case COLUMN_ADDRESS:
        return g_strdup_printf("0x%" PRIx64, cell.count);
    case COLUMN_FLAG:
        return g_strdup(cell.count ? "yes" : "no");
    default:
        return text_safe(cell.text);
    }
}

void table_add(struct table *table, const struct cell *cells)
{
    if (table->format != FORMAT_TEXT)
        write_row(table, cells);
    for (size_t i = 0; table->format == FORMAT_TEXT && i < table->column_count; i++) {
        struct cell cell = cells[i];
        cell.text = table->columns[i].title ? cell_text(table->columns[i].type, cell) : NULL;
        VEC_PUSH(&table->held, cell);
    }
    table->row_count++;
}

void table_end(struct table *table)
{
    if (table->format == FORMAT_JSON)
        fputs(table->row_count ? "\n]}\n" : "]}\n", table->out);
    else if (table->format == FORMAT_TEXT)
        (table->markdown ? table_print_markdown : table_print_text)(table);
    VEC_FOREACH(cell, &table->held)
        g_free((char *)cell->text);
    VEC_DEINIT(&table->held);
    g_string_free(TAKE(table->line), true);
}
