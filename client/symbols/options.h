/* How to finalize, and how the caller hears of it. */
#pragma once

#include "common/base.h"

#include <signal.h>

struct finalize_options {
    char **search_dirs; /* ends with NULL; may be NULL */
    bool debuginfod;
    const volatile sig_atomic_t *cancelled; /* may be NULL */
    /* Each may be NULL. They are called on the caller's thread. */
    void (*progress)(const char *module, size_t done, size_t total);
    void (*notice)(const char *message);
};

bool finalize_is_cancelled(const struct finalize_options *options);
void finalize_notice(const struct finalize_options *options, const char *format, ...)
    PRINTF_LIKE(2);
