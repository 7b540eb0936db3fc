/* One question to an agent, and its answer. */
#pragma once

#include "client/remote/remote.h"
#include "common/wire.h"

/* All zeroes is an empty one. */
struct request {
    const Pb__Message *answer; /* lasts until request_deinit() */
    struct wire_reader reader;
    struct event_base *base;
    struct error *error;
};

/* The agent's Failure, or an answer of another kind, is an error. */
MUST_USE struct error *request_run(struct request *request, const struct remote_options *target,
                                   const Pb__Message *question, Pb__Message__KindCase kind);
void request_deinit(struct request *request);
