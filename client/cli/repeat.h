/* `record --repeat N`: the same recording several times, each as a stream of one result. */
#pragma once

#include "client/cli/command.h"
#include "client/cli/recording.h"

extern const GOptionEntry repeat_options[];

/* 1 without the option. */
MUST_USE struct error *repeat_read(const Pb__Start *start, uint32_t *runs);
/*
 * As recording_run(), with the last run's outcome. It stops early if it is interrupted, or if the
 * command is killed or ends otherwise than it did at first.
 */
MUST_USE struct error *repeat_run(uint32_t runs, const struct remote_options *target,
                                  Pb__Start *start, struct result *result,
                                  struct recording_outcome *outcome);
