/*
 * For `record --best-effort`: a small process that is the command's parent, and holds its output
 * open, so that the command outlives the session. A client that has lost its session connects to
 * the keeper, by a name that it chose, for the rest of the output and the status. If none does
 * within a minute, the command is hung up on.
 */
#pragma once

#include "common/error.h"

#include <sys/resource.h>

/* All zeroes is none, and all but keeper_fork() and keeper_reap() accept that. */
struct keeper {
    pid_t pid;
    int lifeline;
    volatile bool *started; /* shared by the three processes */
};

/*
 * As fork(), but the new process is the keeper's child. `outputs[1]` and `[2]` are where its stdout
 * and stderr are read, or -1.
 */
pid_t keeper_fork(struct keeper *keeper, const char *name, const int outputs[static 3]);
/* The command calls it just before its exec. */
void keeper_note_start(const struct keeper *keeper);
/* As wait4(). False while the command runs; the session gets SIGCHLD when that changes. */
bool keeper_reap(const struct keeper *keeper, int *raw, struct rusage *usage);
/* Nobody reads that stream any more, and the command must find that out. */
void keeper_close_output(const struct keeper *keeper, uint32_t channel);
/* The client has the status. */
void keeper_dismiss(const struct keeper *keeper);

/* Gives a socket that carries the keeper's messages. */
MUST_USE struct error *keeper_connect(const char *name, int *connection);
