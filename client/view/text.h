/* Showing text that may be anything, on a terminal of some width. Results are for g_free(). */
#pragma once

#include "common/base.h"

#include <glib.h>
#include <stdio.h>

/* Valid UTF-8 on one line: control and invisible characters and stray bytes become \xNN. */
char *text_safe(const char *text);

/* Such as "1.25 ms". */
char *text_duration(double seconds);

/* These take safe text, and count a terminal's columns. */
size_t text_width(const char *text);
/* Puts "..." in place of the middle, if the text is too wide. */
char *text_cut(const char *text, size_t width);
/* Cuts a function's name: parameters go first, then template arguments, then the middle. */
char *text_cut_function(const char *name, size_t width);
/* Prints a paragraph that starts at column `indent`, where its later lines start too. */
void text_wrap(FILE *out, const char *text, size_t indent, size_t width);

#define STYLE_PLAIN "\033[0m"
#define STYLE_STRONG "\033[1m"
#define STYLE_FAINT "\033[2m"
#define STYLE_WARNING "\033[33m"
#define STYLE_ERROR "\033[1;31m"

/* The width of a file or a pipe, unless COLUMNS gives one. */
#define WIDTH_UNLIMITED ((size_t)1 << 30)

struct terminal {
    size_t width, height; /* the height is 0 if it is unknown */
    bool interactive, colour;
};

struct terminal terminal_of(FILE *out);
/* In this thread, a stream with no descriptor, such as one in memory, now passes for `model`. */
void terminal_imitate(FILE *model);

static inline const char *terminal_style(const struct terminal *terminal, const char *style)
{
    return terminal->colour ? style : "";
}
