/* What an agent does for `sonde session`: it passes the order on to the sessions that are running.
 */
#pragma once

#include "common/wire.h"

/* Puts the answer, Sessions, in `output`. A session that does not answer is waited for briefly. */
MUST_USE struct error *errand_run(int directory, const Pb__Control *order, struct evbuffer *output);
