/* The events that each analysis consists of, on this machine. */
#pragma once

#include "agentd/engine/events/event_names.h"
#include "common/vec.h"

typedef VEC(struct named_event) event_list;

/*
 * Appends those of "uarch", "memory", "software" or "stat". One that the PMUs do not list has no
 * codes; whether the others work is for event_check() to say.
 */
MUST_USE struct error *analysis_events(const struct pmus *pmus, const char *analysis,
                                       event_list *events);
