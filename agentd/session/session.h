/*
 * A session is one recording, in a process of its own. Each of these is called once in a process
 * that has no other thread, takes over its signals, and returns when the process should exit.
 */
#pragma once

#include "common/error.h"
#include "proto/wire.pb-c.h"

#include <sys/types.h>

/*
 * Does what the client on `socket` asks, and returns the exit status. `directory` is the agent's
 * private one. A byte on `farewell` tells the relay that the session goes on without it.
 */
int session_serve(int socket, int farewell, const char *directory, pid_t login);

/*
 * A standing flight recording: a detached session with its socket and spool in `directory`, which
 * is made if it is missing. `start` has a name and a window. What an earlier session of that name
 * left there is set aside. It ends at SIGTERM, at a trigger, with the processes it names, or at
 * `sonde session stop`, which sets `*dismissed`.
 */
MUST_USE struct error *session_stand(const Pb__Start *start, const char *directory,
                                     bool *dismissed);

/*
 * Records into a new result, binaries included. A command has this process's standard streams.
 * `*status` is the command's, or on failure as for launch_release().
 */
MUST_USE struct error *session_record(const Pb__Start *start, const char *result, uint32_t *status);
