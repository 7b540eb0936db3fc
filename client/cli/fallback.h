/* What `record --best-effort` does about its command when the recording has failed. */
#pragma once

#include "client/cli/recording.h"

/*
 * Waits for the command if it has started, and otherwise runs it with no agent. On this machine
 * the command then takes this process's place.
 */
MUST_USE struct error *fallback_run(const struct remote_options *target, const Pb__Launch *launch,
                                    const struct recording_outcome *outcome, uint32_t *status);
