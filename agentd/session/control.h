/* A session's end of `sonde session` and of the terminal's keys. */
#pragma once

#include "agentd/serve/steering.h"
#include "common/wire.h"

#include <event2/event.h>

/* The caller sets all down to `context`; the rest starts as zeroes. */
struct control {
    struct event_base *base;
    int directory; /* -1: it has no socket */
    void (*stop)(void *context);
    /* Spools all that has happened. Returns whether files are still being identified. */
    bool (*flush)(void *context);
    /* A client is back. On success it has a copy of the descriptor. */
    struct error *(*adopt)(void *context, const Pb__Resume *resume, int connection);
    void *context;

    struct steering *steering; /* NULL if there are no samples to pause */
    char *name;                /* NULL if it could not listen */
    char *subject;
    bool ended, unlinked;
    bool dismissed; /* it was told to stop */
    uint64_t start_ns, keep_us;
    struct event *listening, *resume;
};

/* Takes the session's name. It is an error to go without only if that was chosen or is needed. */
MUST_USE struct error *control_listen(struct control *control, const Pb__Start *start);
/* Call it when the sampling has begun, and a launched command is past its exec. */
void control_begin(struct control *control, struct steering *steering, const Pb__Start *start);
MUST_USE struct error *control_obey(struct control *control, const Pb__Control *order);
/* Gives up the name, and lets go of the instrumented programs. */
void control_close(struct control *control);

/* What is recorded, as the user would have typed it. For free(). */
char *control_subject(const Pb__Start *start);
