/* Turning what the user typed into values. Each error names `option` and shows a right form. */
#pragma once

#include "common/quantity.h"

/* A whole decimal number from `min` to `max`. */
MUST_USE struct error *parse_number(const char *option, const char *text, uint64_t min,
                                    uint64_t max, uint64_t *number);
/* One of `choices`, which ends with NULL. `text` NULL is the first. */
MUST_USE struct error *parse_choice(const char *option, const char *text,
                                    const char *const *choices, size_t *index);
/* True if `typed` is the start of `known`, or one slip of the keyboard away from it. */
bool resembles(const char *typed, const char *known);
