/* Steering a recording from the command that runs it: its options, and keys on the terminal. */
#pragma once

#include "client/cli/command.h"
#include "client/store/recorder.h"

#include <termios.h>

extern const GOptionEntry control_options[];

/* The start's subject and duration must be set. */
MUST_USE struct error *control_read(const struct remote_options *target, Pb__Start *start);

/* All zeroes is a keyboard that is not listened to. */
struct keys {
    struct recorder *recorder;
    struct event *typed, *continued;
    struct termios saved;
    unsigned marks;
};

#define KEYS_HINT "p pauses, r resumes, m marks, q stops"

/* Does nothing unless stdin and stderr are the terminal, and this is its foreground job. */
void keys_listen(struct keys *keys, struct event_base *base, struct recorder *recorder);
/* Leaves the keyboard to a question, or takes it again. */
void keys_hold(struct keys *keys, bool held);
/* Puts the terminal back as it was. */
void keys_deinit(struct keys *keys);
