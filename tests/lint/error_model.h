/*
 * Put before each file that clang-tidy reads. Its analyzer ignores returns_nonnull, and would
 * follow paths on which a function returns an error that is NULL, and so succeeds half done.
 */
#pragma once

#include "common/error.h"

static inline struct error *error_is_real(struct error *error)
{
    if (!error)
        abort();
    return error;
}

#define error_new(...) error_is_real(error_new(__VA_ARGS__))
#define error_errno(...) error_is_real(error_errno(__VA_ARGS__))
#define error_model_pass(function, cause, ...)                                                     \
    __extension__({                                                                                \
        struct error *passed_ = (cause);                                                           \
        passed_ ? error_is_real(function(passed_, __VA_ARGS__)) : NULL;                            \
    })
#define error_wrap(...) error_model_pass((error_wrap), __VA_ARGS__)
#define error_advise(...) error_model_pass((error_advise), __VA_ARGS__)
