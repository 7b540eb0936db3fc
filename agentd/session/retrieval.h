/*
 * An agent's end of `sonde session fetch`. It reads the spool itself, so it makes no difference
 * whether the session is running, has finished or has died.
 */
#pragma once

#include "agentd/session/places.h"
#include "common/wire.h"

/* On success it has taken over the link, whose greeting is done, and it ends the event loop. */
MUST_USE struct error *retrieval_start(struct bufferevent *link, const struct places *places,
                                       const Pb__Retrieve *request, uint32_t *status);
