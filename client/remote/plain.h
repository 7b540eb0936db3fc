/* Runs a command on the target with nothing but its shell, for when the agent cannot. */
#pragma once

#include "client/remote/remote.h"
#include "proto/wire.pb-c.h"

/* It has this process's standard streams. On this machine it takes this process's place. */
MUST_USE struct error *plain_run(const struct remote_options *options, const Pb__Launch *launch,
                                 uint32_t *status);
