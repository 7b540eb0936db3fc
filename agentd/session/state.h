/*
 * What the parts of a session share. session.c sets the process up, begin.c wires the stages,
 * course.c takes the recording to its end, and dialogue.c talks to the client.
 */
#pragma once

#include "agentd/serve/check/workload.h"
#include "agentd/serve/chunks.h"
#include "agentd/serve/counting.h"
#include "agentd/serve/launch.h"
#include "agentd/session/control.h"
#include "agentd/session/places.h"
#include "common/clock.h"
#include "common/tether.h"

#define TICK_NS (450 * NS_PER_MS)

enum phase {
    PHASE_WAITING,
    PHASE_SAMPLING,
    PHASE_IDENTIFYING, /* the sampling has ended, and files are still being hashed */
    PHASE_SENDING,     /* the last batch is in the outbox */
    PHASE_DRAINED,     /* it is on the link, or for a detached session in the spool */
    PHASE_CLOSING,     /* the last message is on its way */
};

struct session {
    enum phase phase;
    struct places places;
    const char *result; /* the spool is a result with this path */
    struct rlimit files;
    pid_t login; /* the shell that ran sudo, or 0 */
    struct event_base *base;
    struct event *tick;
    uint64_t tick_ns;
    struct error *error; /* one that there was no client to tell */

    struct bufferevent *link; /* it outlasts its descriptors */
    struct evbuffer *output;
    struct wire_reader reader;
    struct tether tether;
    bool linked;
    bool detached; /* no client will take the batches as they come */
    int farewell;
    int onward; /* the socket of the session that the client has come back for, or -1 */
    uint32_t attempt;
    uint64_t start_unix_ns, linger_ns, silent_ns, lost_ns;

    struct spool *spool; /* NULL if it can have none */
    struct vault *vault;
    struct outbox *outbox;
    struct archive *archive;
    struct chunks *chunks;
    struct event_plan events;
    struct pipeline *pipeline; /* or else `counting` */
    struct counting *counting;
    struct control control;

    uint64_t keep_ns, seam_ns; /* a flight recording's window, and when its segment ends */
    uint64_t segment_ns;       /* 0: segments end only at the encoder's limits */
    struct triggers triggers;
    bool triggered, diverted, warned;

    struct channels *channels; /* NULL for an attach */
    struct launch launch;
    struct keepsake *keepsake; /* for a detached command */
    struct workload workload;
    bool kill, exit_owed;
    uint32_t status;
};

/* If the client must first look up some events, the phase stays as it is. */
MUST_USE struct error *session_begin(struct session *session, const Pb__Start *start,
                                     uint32_t *status);

/* Call it before a command is forked. */
void course_watch_child(struct session *session);
/* The sampling has begun. */
void course_begin(struct session *session, const Pb__Start *start);
/* Takes whichever steps towards the end have become possible. These three take the session. */
void course_advance(void *context);
void course_stop(void *context);
bool course_flush(void *context);
void course_on_tick(int fd, short what, void *context);
/* Decides where batches go, after the link or the phase has changed. */
void course_route(struct session *session);
void course_footer(const struct session *session, Pb__Footer *footer, Pb__Cost *cost);

/* `socket` is -1 if there is no client. */
void dialogue_open(struct session *session, int socket);
/* Ends the session, and destroys or keeps the error. */
void dialogue_fail(struct session *session, struct error *error, uint32_t status);
/* Call it at each tick. It notices a silent link, and gives up on a lost one. */
void dialogue_tick(struct session *session);
/* As `adopt` in struct control. */
MUST_USE struct error *dialogue_adopt(void *context, const Pb__Resume *resume, int connection);
