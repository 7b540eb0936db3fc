/* The event loop of a command that runs in the foreground. */
#pragma once

#include "common/error.h"

#include <event2/event.h>

MUST_USE struct error *loop_create(struct event_base **base);
/* Runs it until it is broken. `on_signal` gets SIGINT, SIGTERM, SIGHUP and SIGWINCH meanwhile. */
void loop_run(struct event_base *base, event_callback_fn on_signal, void *context);
