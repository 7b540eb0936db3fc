/* Finds out, by opening it, whether an event works here, and opens it the way that did. */
#pragma once

#include "agentd/engine/events/event_names.h"
#include "agentd/engine/perf/perf_probe.h"

enum event_use {
    USE_SAMPLING,
    USE_COUNTING,
    USE_COUNTING_ALL, /* on the whole system */
};

/*
 * The error says why not, and what would help; its code is ENODEV if the machine has no PMU at all.
 * On success the event is left with the modes, the precision and the kinds of core that work.
 */
MUST_USE struct error *event_check(struct named_event *event, enum event_use use);
/* Why not even the plainest event opens. */
ERROR_RESULT struct error *event_explain_none(void);

/*
 * `base` says when and how to count or sample. Where the event needs a group, `fds[1]` is the
 * leader, and is otherwise -1. Leaves errno set.
 */
MUST_USE bool event_open(const struct named_event *event, const struct event_code *code,
                         const struct perf_event_attr *base, struct perf_place place, int fds[2]);
