/*
 * The client's end of a launched command's standard streams. Each that is a terminal here is one
 * there too; a local command gets the others directly, and a remote one through the link.
 */
#pragma once

#include "common/channels.h"

#include <termios.h>

struct stdio_plan {
    Pb__Stdio modes[3];
    Pb__TerminalSize size;
    int terminal;  /* one of the three that is a terminal, or -1 */
    bool keyboard; /* its keys go to the command */
    bool raw;
    struct termios saved;
};

/* `shared`: the agent already has this process's descriptors. */
void stdio_plan(struct stdio_plan *plan, bool shared, bool with_terminal);
/* Reads the terminal's size again. False if there is no terminal. */
bool stdio_measure(struct stdio_plan *plan);
/* Starts relaying. Keys then pass to the command unprocessed, but for Ctrl-C. */
void stdio_connect(struct stdio_plan *plan, struct channels *channels);
void stdio_restore(struct stdio_plan *plan);
