/* Counts a plan's events over a scope, with no samples and no rings. */
#pragma once

#include "agentd/engine/engine.h"

struct counter;

/* It uses the plan's scope, events and notices, and borrows it. */
MUST_USE struct error *counter_start(const struct engine_plan *plan, struct counter **counter);
uint64_t counter_elapsed_ns(const struct counter *counter);
/* False once every process that the user named has exited. */
bool counter_has_roots(struct counter *counter);
/* What has been counted so far. It belongs to the counter. */
MUST_USE struct error *counter_read(struct counter *counter, Pb__Totals **totals);
/* Closes the events. What was read stays. */
void counter_stop(struct counter *counter);
