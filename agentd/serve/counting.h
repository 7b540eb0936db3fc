/* What stands in a session in place of the pipeline, when the client wants only totals. */
#pragma once

#include "agentd/serve/pipeline/pipeline.h"

/* How often counting_tick() should be called, which bounds how late an exit is noticed. */
#define COUNTING_TICK_NS (10 * NS_PER_MS)

struct counting;

MUST_USE struct error *counting_start(const struct pipeline_setup *setup, Pb__Header *header,
                                      struct counting **counting);
/* False once every process that the user named has exited. */
bool counting_tick(struct counting *counting);
/* Sends the totals. */
MUST_USE struct error *counting_stop(struct counting *counting);
