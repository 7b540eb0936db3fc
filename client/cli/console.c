#include "client/cli/console.h"

#include "client/cli/command.h"
#include "client/view/text.h"

#include <stdarg.h>

#define ERASE_LINE "\r\033[K"
#define ERASE_BELOW "\033[J"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

volatile sig_atomic_t console_interrupted;
static bool quiet, progress_shown, panel_shown;
static char **panel;

void console_be_quiet(void)
{
    quiet = true;
}

void console_progress_clear(void)
{
    if (progress_shown)
        fputs(panel_shown ? ERASE_LINE ERASE_BELOW : ERASE_LINE, stderr);
    progress_shown = panel_shown = false;
}

void console_set_panel(const char *lines)
{
    g_strfreev(panel);
    panel = lines ? g_strsplit(lines, "\n", 0) : NULL;
}

/*
 * One write, which leaves the cursor at the top and every mode as it was. So nothing has to be
 * undone if the process is stopped or killed, and whatever is printed next takes the panel's place.
 */
static void draw_panel(const char *heading, size_t height)
{
    g_autoptr(GString) text = g_string_new(WRAP_OFF ERASE_LINE);
    g_string_append(text, heading);
    size_t count = 0;
    for (; panel[count] && count + 1 < (height ?: SIZE_MAX); count++)
        g_string_append_printf(text, "\n" ERASE_LINE "%s", panel[count]);
    g_string_append(text, ERASE_BELOW WRAP_ON "\r");
    if (count)
        g_string_append_printf(text, "\033[%zuA", count);
    fputs(text->str, stderr);
    panel_shown = true;
}

static void print_line(const char *style, const char *text)
{
    console_progress_clear();
    struct terminal terminal = terminal_of(stderr);
    g_autofree char *safe = text_safe(text);
    fprintf(stderr, "%ssonde:%s %s\n", terminal_style(&terminal, style),
            terminal_style(&terminal, STYLE_PLAIN), safe);
}

void console_notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!quiet)
        print_line(STYLE_WARNING, text);
}

void console_error(struct error *error)
{
    if (error)
        print_line(STYLE_ERROR, error->message);
    error_destroy(error);
}

void console_progress(const char *format, ...)
{
    struct terminal terminal = terminal_of(stderr);
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (quiet || !terminal.interactive || (foreground > 0 && foreground != getpgrp()))
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = text_safe(text);
    g_autofree char *line = text_cut(safe, terminal.width - 1);
    if (panel)
        draw_panel(line, terminal.height);
    else
        fprintf(stderr, ERASE_LINE "%s", line);
    progress_shown = true;
}

static void on_interrupt(int number)
{
    if (console_interrupted)
        _exit(STATUS_INTERRUPTED);
    console_interrupted = true;
}

void console_catch_interrupt(void)
{
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);
}
