/* Finds out what works here, with the same trials as a recording, and without changing anything. */
#pragma once

#include "common/error.h"

#include <event2/buffer.h>

/*
 * Sends a Survey. Attaching and waits are judged for that process or, if `pid` is 0, for one of
 * the same user that the session did not start. It forks, so call it before any thread starts.
 */
MUST_USE struct error *survey_send(uint32_t pid, struct evbuffer *link);
