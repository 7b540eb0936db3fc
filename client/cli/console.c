#include "client/cli/console.h"

#include "client/cli/command.h"
#include "client/view/text.h"

#include <stdarg.h>

#define ERASE_LINE "\r\033[K"

volatile sig_atomic_t console_interrupted;
static bool quiet, progress_shown;

void console_be_quiet(void)
{
    quiet = true;
}

void console_progress_clear(void)
{
    if (progress_shown)
        fputs(ERASE_LINE, stderr);
    progress_shown = false;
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
