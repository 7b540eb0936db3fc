#include "client/view/table_markdown.h"

#include "client/view/text.h"

#define MAX_NAME_WIDTH 100

/* In a code span nothing is markup, a link or a mention. Only a backtick or a bar could end it. */
static void print_name(FILE *out, const char *safe)
{
    g_autofree char *name = text_cut_function(safe, MAX_NAME_WIDTH);
    fputs(*name ? "`" : "", out);
    for (const char *at = name; *at; at++) {
        if (*at == '`' || (*at == '|' && at > name && at[-1] == '\\'))
            fprintf(out, "\\x%02x", *at);
        else
            fprintf(out, *at == '|' ? "\\%c" : "%c", *at);
    }
    fputs(*name ? "`" : "", out);
}

/* The rows before the first are the titles and the rule. */
static void print_cell(const struct table *table, size_t column, ssize_t row)
{
    enum column_type type = table->columns[column].type;
    bool is_name = type == COLUMN_TEXT || type == COLUMN_FUNCTION;
    fputs("| ", table->out);
    if (row == -2)
        fputs(table->columns[column].title, table->out);
    else if (row == -1)
        fputs(is_name ? "---" : "---:", table->out);
    else if (is_name)
        print_name(table->out, table->held.items[(size_t)row * table->column_count + column].text);
    else
        fputs(table->held.items[(size_t)row * table->column_count + column].text, table->out);
    fputc(' ', table->out);
}

void table_print_markdown(const struct table *table)
{
    for (ssize_t row = -2; row < (ssize_t)table->row_count; row++) {
        for (size_t i = 0; i < table->column_count; i++) {
            if (table->columns[i].title)
                print_cell(table, i, row);
        }
        fputs("|\n", table->out);
    }
}
