/*
 * Durations, sizes and triggers as people type them, on either program's command line. Each error
 * names `option` and shows a right form.
 */
#pragma once

#include "common/error.h"
#include "proto/wire.pb-c.h"

#define HIGHEST_FREQUENCY 100000

/* A whole number from 1 to `most`. */
MUST_USE struct error *parse_count(const char *option, const char *text, unsigned long most,
                                   uint32_t *count);
/* Seconds (30, 1.5), or a number with us, ms, s, m or h; at most a year. 0 is allowed. */
MUST_USE struct error *parse_duration(const char *option, const char *text, uint64_t *ns);

/* Bytes, or a number with K, M, G or T; from 64K. */
MUST_USE struct error *parse_size(const char *option, const char *text, uint64_t *bytes);

/* The values of the options that say how much a recording keeps. Each may be NULL. */
struct keeping_words {
    char *keep_last, *max_size;
    char **triggers; /* ends with NULL */
};

/* Sets those fields of `start`, whose subject is set. They last as long as the process. */
MUST_USE struct error *parse_keeping(const struct keeping_words *words, Pb__Start *start);
