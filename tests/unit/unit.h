/* cmocka, with the headers that it needs first, and a seeded generator for property tests. */
#pragma once

#include "common/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        struct error *failure_ = (call);                                                           \
        if (failure_)                                                                              \
            fail_msg("%s", failure_->message);                                                     \
    } while (0)

static inline void assert_refused(struct error *error, const char *words)
{
    if (!error || !strstr(error->message, words))
        fail_msg("expected an error with '%s', got: %s", words, error ? error->message : "none");
    error_destroy(error);
}

/* The same series in every run. */
static inline uint32_t random_below(uint32_t limit)
{
    static unsigned short state[3] = {1, 2, 3};
    return (uint32_t)nrand48(state) % limit;
}
