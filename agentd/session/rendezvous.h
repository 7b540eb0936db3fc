/*
 * How sessions are found. Each has a Unix socket, and perhaps a spool, in a private directory. Both
 * ends of a connection must be one user's, or the caller root. `directory` is a descriptor, so
 * its path may be of any length.
 */
#pragma once

#include "common/error.h"
#include "common/vec.h"

struct sighting {
    int directory; /* borrowed */
    char *name;    /* for free() */
    bool alive, spooled;
};

typedef VEC(struct sighting) sighting_list;

/* Gives a listening socket that does not block. A name that has left no spool is taken over. */
MUST_USE struct error *rendezvous_listen(int directory, const char *name, int *socket);
/* A connection that does not block; -1 if none waits, or if it was another user's. */
int rendezvous_accept(int listener);
void rendezvous_leave(int directory, const char *name);

/* Appends the sessions that are alive, and then those that have left a spool. It clears the rest.
 */
void rendezvous_list(int directory, sighting_list *sightings);
bool rendezvous_is_alive(int directory, const char *name);
/* True if the session has died and left something to fetch. It clears what else that left. */
bool rendezvous_has_remains(int directory, const char *name);
/* A socket that does not block; or -1, with EAGAIN if the session is there but is not answering. */
int rendezvous_connect(int directory, const char *name);

/* For free(). */
char *rendezvous_spool_name(const char *name);
/* The directory, or -1. */
int rendezvous_open_spool(int directory, const char *name);
void rendezvous_remove_spool(int directory, const char *name);
