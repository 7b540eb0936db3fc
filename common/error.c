#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Declares `text`, formatted from the enclosing function's variable arguments. */
#define FORMAT_TEXT(format)                                                                        \
    char text[4096];                                                                               \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    (void)vsnprintf(text, sizeof(text), format, arguments);                                        \
    va_end(arguments)

static struct error *with_message(struct error *error, char *message)
{
    free(error->message);
    error->message = message;
    return error;
}

struct error *error_new(const char *format, ...)
{
    FORMAT_TEXT(format);
    return with_message(NEW(struct error), xstrdup(text));
}

struct error *error_errno(const char *format, ...)
{
    int code = errno;
    FORMAT_TEXT(format);
    struct error *error = NEW(struct error);
    error->code = code;
    return with_message(error, xasprintf("%s: %s", text, strerror(code)));
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    FORMAT_TEXT(format);
    return with_message(error, xasprintf("%s: %s", text, error->message));
}

struct error *error_advise(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    FORMAT_TEXT(format);
    return with_message(error, xasprintf("%s; %s", error->message, text));
}

void error_destroy(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}
