/*
 * A command is an entry in main.c's table and a short handler. Its help, its manual page and
 * its completions come from the entry.
 * Options that take a value are G_OPTION_ARG_FILENAME or _FILENAME_ARRAY, so that any bytes pass in
 * any locale; the handler converts them with cli/values.h.
 */
#pragma once

#include "common/error.h"
#include "common/vec.h"

#include <glib.h>
#include <stdio.h>

enum {
    STATUS_DONE = 0,
    STATUS_VERDICT = 1, /* a regression, a failed check */
    STATUS_ERROR = 2,
    STATUS_LAUNCHER_ERROR = 125, /* keeps Sonde's failures apart from a launched command's */
    STATUS_INTERRUPTED = 130,
};

struct invocation {
    char **operands; /* ends with NULL */
    char **launch;   /* the words after `--`, untouched and ending with NULL; NULL with no `--` */
    int status;      /* the exit status if the handler succeeds; at first 0 */
    int failure;     /* the exit status if it returns an error */
};

struct command {
    const char *name;
    const char *usage;   /* what follows the name */
    const char *summary; /* one line, in lower case */
    const char *details; /* may be NULL */
    const char *examples;
    const GOptionEntry *options[10]; /* as many tables as it needs */
    unsigned min_operands, max_operands;
    bool launches; /* it takes `-- COMMAND`, and then fails with STATUS_LAUNCHER_ERROR */
    struct error *(*run)(struct invocation *invocation);
};

extern const struct command view_command, annotate_command, diff_command;
extern const struct command top_command;
extern const struct command check_command, record_command, session_command, stacks_command;
extern const struct command stat_command, report_command, export_command, finalize_command;
extern const struct command pack_command;

/* Entries for an option table, which ends with G_OPTION_ENTRY_NULL. `letter` may be 0. */
#define OPTION_FLAG(name, letter, gboolean_pointer, help)                                          \
    {                                                                                              \
        name, letter, 0, G_OPTION_ARG_NONE, gboolean_pointer, help, NULL                           \
    }
#define OPTION_VALUE(name, letter, string_pointer, placeholder, help)                              \
    {                                                                                              \
        name, letter, 0, G_OPTION_ARG_FILENAME, string_pointer, help, placeholder                  \
    }
#define OPTION_LIST(name, letter, strv_pointer, placeholder, help)                                 \
    {                                                                                              \
        name, letter, 0, G_OPTION_ARG_FILENAME_ARRAY, strv_pointer, help, placeholder              \
    }

/* Parses `words`, which follow the command's name, and runs the handler or prints the help. */
MUST_USE struct error *command_run(const struct command *command, char **words,
                                   struct invocation *invocation);
void command_print_help(const struct command *command, FILE *out);

typedef VEC(const GOptionEntry *) option_list;

/* For VEC_DEINIT(). */
option_list command_options(const struct command *command);
/* The option that a word starts with, or NULL. */
const GOptionEntry *option_in(const option_list *options, const char *word);
