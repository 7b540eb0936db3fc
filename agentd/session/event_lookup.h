/* Makes the plan for the events that the client asked for, with its help where need be. */
#pragma once

#include "agentd/engine/events/event_plan.h"

#include <event2/buffer.h>

/* If the plan is left with unknown names, the client has been asked, and will start again. */
MUST_USE struct error *event_lookup(struct event_plan *plan, const Pb__Start *start,
                                    struct evbuffer *link);
