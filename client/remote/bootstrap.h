/* The client's half of bootstrap.sh: turns a shell on the target into the agent. */
#pragma once

#include "client/remote/link.h"
#include "client/remote/remote.h"

/* Afterwards, `link->input` and then `link->data` hold the agent's bytes and nothing else. */
MUST_USE struct error *bootstrap_run(struct link *link, const struct remote_options *options,
                                     uint64_t *uploaded_bytes);
