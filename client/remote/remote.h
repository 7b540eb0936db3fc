/*
 * Opens the byte stream to an agent: on this machine, through a command prefix, or over SSH. All
 * three run the same shell bootstrap, which puts the agent in a private directory unless it is
 * already there, and then runs `sonde-agentd serve DIRECTORY` on the stream.
 */
#pragma once

#include "common/error.h"

#include <event2/bufferevent.h>
#include <event2/event.h>

struct remote_options {
    char *target; /* NULL, with no `via`: this machine */
    char *via;
    char *ssh_config;
    char **identities; /* ends with NULL; may be NULL */
    char *agent_path;
    char *sudo_user;    /* whom the agent runs as; NULL: the login user */
    bool sudo_terminal; /* sudo there has asked for a terminal; remote_open() finds that out */
    bool needs_status;  /* the link must be a child process, which ends as the shell does */
    unsigned timeout_s; /* for each step of getting there */
    void (*notice)(const char *format, ...) PRINTF_LIKE(1);
};

struct remote;

/*
 * Returns once the agent is starting, so that the stream's next byte is the agent's first. Every
 * wait has a deadline, but for a question on the terminal. The child processes that it starts are
 * out of reach of the terminal's Ctrl-C by then. Call it before catching SIGINT: it runs no event
 * loop, and Ctrl-C is meant to end the process meanwhile.
 */
MUST_USE struct error *remote_open(struct event_base *base, const struct remote_options *options,
                                   struct remote **remote);

/* It owns the error. After one, the remote has no stream until it is opened again. */
typedef void remote_reopened_fn(void *context, struct error *error);
/*
 * Drops the stream, and after the delay opens another to the same target. A thread does that, so
 * the event loop runs on. It asks on the terminal only what earlier answers do not settle.
 */
void remote_reopen(struct remote *remote, unsigned delay_ms, remote_reopened_fn *reopened,
                   void *context);
/* As remote_open(), but on a thread. The remote has no stream until `opened` is called. */
struct remote *remote_dial(struct event_base *base, const struct remote_options *options,
                           remote_reopened_fn *opened, void *context);
/* If either is under way, nothing will come of it. */
void remote_cancel(struct remote *remote);

/* Belongs to the remote. It reports BEV_EVENT_EOF or BEV_EVENT_ERROR when the link ends. */
struct bufferevent *remote_stream(struct remote *remote);
/* True if the agent has this process's stdin, stdout and stderr as descriptors 7, 8 and 9. */
bool remote_shares_stdio(const struct remote *remote);
/* The size of the agent if it had to travel, else 0. */
uint64_t remote_uploaded_bytes(const struct remote *remote);
/* The last things that the far side wrote to stderr, as one line; "" if none. */
const char *remote_last_words(struct remote *remote);
/* Ends the stream, and leaves all waiting to remote_close(). Accepts NULL. */
void remote_hang_up(struct remote *remote);
/* Does not wait for a dead link. Accepts NULL. */
void remote_close(struct remote *remote);
