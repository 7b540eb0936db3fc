/* What `record` shows when it ends. */
#pragma once

#include "client/store/result.h"

#include <stdio.h>

/*
 * Finalizes the result with a progress line, then prints its summary and its hottest functions,
 * unless `out` is NULL. It stops with an error once console_interrupted is set, so clear that flag
 * if a Ctrl-C has just ended the recording.
 */
MUST_USE struct error *overview_finalize(struct result *result, FILE *out);
