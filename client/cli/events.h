/* The options that choose events, which `record` and `stat` share. */
#pragma once

#include "client/cli/command.h"
#include "proto/wire.pb-c.h"

extern const GOptionEntry event_options[];

/* Sets the Start's `events` and `analysis`. They last as long as the process. */
MUST_USE struct error *events_read(Pb__Start *start);
