/* What an agent does for a session that is not its own: it finds that, and passes a message on. */
#pragma once

#include "agentd/session/places.h"
#include "agentd/session/rendezvous.h"
#include "common/wire.h"

/* Puts the answer, Sessions, in `output`. A session that does not answer is waited for briefly. */
MUST_USE struct error *errand_run(const struct places *places, const Pb__Control *order,
                                  struct evbuffer *output);
/* Gives the session's socket, on which its answer to the client will come. */
MUST_USE struct error *errand_resume(const struct places *places, const Pb__Resume *resume,
                                     int *socket);

/* The session of that name, or with "" the only one that has a spool. */
MUST_USE struct error *errand_find_spool(const struct places *places, const char *name,
                                         struct sighting *found);
/* Has it spool all that it can, and updates `alive`. False while it is identifying files. */
bool errand_flush(struct sighting *session);
