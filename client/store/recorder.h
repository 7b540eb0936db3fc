/*
 * The client's side of one recording: it starts the agent's session, appends what comes to a
 * journal, has the binaries fetched, and relays a launched command's streams.
 */
#pragma once

#include "client/remote/remote.h"
#include "client/store/fetcher.h"
#include "common/channels.h"

struct recording {
    bool begun;    /* the header is stored, so the result is worth keeping */
    bool headed;   /* it has come, so a launched command has started */
    bool sampling; /* false again after the last batch */
    bool paused;
    bool unlinked;            /* the link has dropped, and a question may come on the terminal */
    bool withheld;            /* the counts are of a flight recording that is still on the target */
    bool ongoing, has_output; /* for a Retrieve: the session runs on; its command has printed */
    char session[SESSION_NAME_LIMIT + 1];
    uint64_t elapsed_us, samples, lost;
    struct fetch_totals files;
    bool exited;        /* the launched command has, or could not be run */
    uint32_t status;    /* then its status */
    Pb__Totals *totals; /* the last, if the start only counts; it outlives the recorder */
    Pb__Survey *survey; /* if the start asks for a check; so does this */
};

/* `progress`, `writing`, `header` and `claims` may be NULL. */
struct recorder_hooks {
    void *context;
    void (*begun)(void *context, const Pb__Header *header, struct channels *channels);
    void (*progress)(void *context, const struct recording *recording);
    void (*notice)(void *context, const char *message);
    /* As in struct channel_hooks. */
    void (*writing)(void *context, unsigned channel, const uint8_t *bytes, size_t size);
    /* Called once. It owns the error, if there is one. */
    void (*ended)(void *context, struct error *error);
    /* Before the header is stored: it may amend that, and give a journal where there is none. */
    struct error *(*header)(void *context, Pb__Header *header, int *journal);
    struct fetch_claims *claims; /* shared with the result's other recorders */
};

/*
 * Takes over `journal`, which is open for appending, or -1 if the start only counts or detaches.
 * Borrows `start`. If that lingers, a link that drops is opened again, with no stop of the loop.
 */
struct recorder *recorder_start(struct event_base *base, struct remote *remote,
                                struct result *result, int journal, const Pb__Start *start,
                                const struct recorder_hooks *hooks);
/* An agent that has not finished is told to give up. */
void recorder_destroy(struct recorder *recorder);
const struct recording *recorder_state(const struct recorder *recorder);

/* Ends the sampling. A launched command gets the signal, unless it is 0, and is waited for. */
void recorder_stop(struct recorder *recorder, int signal);
void recorder_control(struct recorder *recorder, Pb__Control *order);
void recorder_resize(struct recorder *recorder, Pb__TerminalSize *size);
