/*
 * The two streams of a command that was started somewhere: a child process's, or an SSH channel's.
 * Until the agent runs, they are read here by the line, with deadlines.
 *
 * A child has a process group of its own, where the terminal's Ctrl-C does not reach it. If it
 * wants to ask a question, the kernel stops it, and it is lent the terminal until link_settle().
 */
#pragma once

#include "common/error.h"

#include <glib.h>

enum link_flags {
    LINK_DETACHED = 1,     /* it never gets the terminal */
    LINK_SHARES_STDIO = 2, /* it has this process's 0, 1 and 2 as 7, 8 and 9 */
};

struct link {
    int data;   /* a socket to the command's stdin and from its stdout */
    int errors; /* its stderr; -1 after the end */
    pid_t child;
    bool has_terminal;
    unsigned timeout_s;
    uint64_t deadline_ns;
    GString *input; /* from `data`, and not yet a whole line */
    GString *noise; /* the last of its stderr, and of the lines that meant nothing */
    char *last_words;
};

void link_init(struct link *link, unsigned timeout_s);
/* Ends the child, if closing its input does not. */
void link_deinit(struct link *link);
/* Makes both streams, and returns their far ends. */
MUST_USE struct error *link_connect(struct link *link, int *data, int *errors);
MUST_USE struct error *link_spawn(struct link *link, const char *const *words, unsigned flags);

/* Starts the time limit again, with this much added. */
void link_allow(struct link *link, uint64_t extra_s);
MUST_USE struct error *link_send(struct link *link, const void *bytes, size_t size);
/* The next line, for g_free(). At the stream's end, the error's code is EPIPE. */
MUST_USE struct error *link_read_line(struct link *link, char **line);
/* Takes the terminal back. */
void link_settle(struct link *link);

void link_add_noise(struct link *link, const char *bytes, size_t size);
/* Reads some of stderr without waiting. False if there was nothing. */
bool link_hear(struct link *link);
/* The noise as one line, which lasts until the next call. */
const char *link_last_words(struct link *link);
