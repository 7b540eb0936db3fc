/*
 * The one error convention. A function that can fail returns `struct error *`: NULL for success,
 * else an object that the caller owns. Callers add context on the way up, and the command prints
 * it once, as one line: "what was being done: the cause; the next step".
 */
#pragma once

#include "common/base.h"

struct error {
    char *message;
    int code; /* the errno behind it, or 0 */
};

#define ERROR_RESULT MUST_USE __attribute__((returns_nonnull))

ERROR_RESULT struct error *error_new(const char *format, ...) PRINTF_LIKE(1);
/* "MESSAGE: strerror(errno)" */
ERROR_RESULT struct error *error_errno(const char *format, ...) PRINTF_LIKE(1);

/* Put "CONTEXT: " before the message, or "; ADVICE" after it. Both pass NULL through. */
MUST_USE struct error *error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2);
MUST_USE struct error *error_advise(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Accepts NULL. */
void error_destroy(struct error *error);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *failure_ = (call);                                                           \
        if (failure_)                                                                              \
            return failure_;                                                                       \
    } while (0)
