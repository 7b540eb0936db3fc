#include "client/symbols/options.h"

#include <glib.h>

bool finalize_is_cancelled(const struct finalize_options *options)
{
    return options->cancelled && *options->cancelled;
}

void finalize_notice(const struct finalize_options *options, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (options->notice)
        options->notice(message);
}
