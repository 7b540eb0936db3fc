/*
 * How sessions are found. Each listens on a Unix socket in the agent's private directory, and both
 * ends of a connection must be one user's, or the caller root. `directory` is a descriptor, so
 * its path may be of any length.
 */
#pragma once

#include "common/error.h"
#include "common/vec.h"

typedef VEC(char *) name_list;

/* Gives a listening socket that does not block. A name whose session has died is taken over. */
MUST_USE struct error *rendezvous_listen(int directory, const char *name, int *socket);
/* A connection that does not block; -1 if none waits, or if it was another user's. */
int rendezvous_accept(int listener);
void rendezvous_leave(int directory, const char *name);

/* The names of the sessions that are alive, sorted, each for free(). It removes the others. */
void rendezvous_list(int directory, name_list *names);
/* A socket that does not block; or -1, with EAGAIN if the session is there but is not answering. */
int rendezvous_connect(int directory, const char *name);
