/*
 * `record --hosts`: one recording on each of many hosts, at once and on one event loop. A host
 * becomes a stream of the result when its header comes. One that fails stops no other.
 */
#pragma once

#include "client/cli/recording.h"

struct fleet_outcome {
    size_t hosts, recorded, failed; /* one that fails midway is in both of the last two */
    uint32_t status;                /* the first, in the list's order, that is not 0 */
    bool abandoned;
};

/* `how` lacks only the target. `result` is NULL for a start that detaches. */
MUST_USE struct error *fleet_run(char *const *targets, const struct remote_options *how,
                                 Pb__Start *start, struct result *result,
                                 struct fleet_outcome *outcome);
