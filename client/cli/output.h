/*
 * Where a command writes a file for the user. A regular file is private to its owner and appears
 * whole or not at all, even on Ctrl-C. One output can be open at a time.
 */
#pragma once

#include "client/store/draft.h"
#include "common/error.h"

#include <stdio.h>

/* All zeroes is none. */
struct output {
    FILE *stream;
    char *path; /* NULL for stdout */
    struct draft draft;
};

/* Fails if `path`, which may be NULL, is one of the inputs. They end with NULL. */
MUST_USE struct error *output_check_apart(const char *path, char *const *inputs);
/* NULL and "-" are. */
bool output_is_stdout(const char *path);
/* `binary` refuses a terminal. Call output_deinit() either way. */
MUST_USE struct error *output_open(struct output *output, const char *path, bool binary);
/* Gives the file its name, in place of any that had it. */
MUST_USE struct error *output_commit(struct output *output);
void output_deinit(struct output *output);
