/* A result that lasts no longer than this process, however that ends. */
#pragma once

#include "client/store/result.h"

/* All zeroes is none. */
struct temporary {
    struct result result;
    pid_t sweeper;
    int lifeline;
};

/* Forks, so call it before any thread starts. Call temporary_deinit() even if it fails. */
MUST_USE struct error *temporary_create(struct temporary *temporary);
/* The same, in that directory instead of in TMPDIR. */
MUST_USE struct error *temporary_create_in(struct temporary *temporary, const char *parent);
/* Returns once the result is gone. */
void temporary_deinit(struct temporary *temporary);
