/* Answers each Fetch with a Chunk, in order. The worker reads and compresses. */
#pragma once

#include "agentd/serve/worker.h"
#include "common/wire.h"

/* `directory` is the agent's private one. It lasts as long as the process. */
struct chunks *chunks_create(struct worker *worker, int directory, struct evbuffer *link);
/* Takes over `fd`. If that is -1, the file is looked for in the spool, unless that is -1 too. */
MUST_USE struct error *chunks_answer(struct chunks *chunks, const Pb__Fetch *fetch, int fd,
                                     int spool_directory);
/* The link is a new one, so what was asked for on the old one gets no answer. */
void chunks_cancel(struct chunks *chunks);
