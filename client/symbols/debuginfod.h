/* Fetches debug files by build-id from the servers in DEBUGINFOD_URLS. */
#pragma once

#include "client/symbols/options.h"
#include "common/cursor.h"
#include "common/error.h"

struct debuginfod;

/* Loads the library only now: it and its dependencies would slow every other command's start. */
MUST_USE struct error *debuginfod_create(const struct finalize_options *options,
                                         struct debuginfod **debuginfod);
/* Accepts NULL. */
void debuginfod_destroy(struct debuginfod *debuginfod);
/* An open file, or -1. Once the servers have been silent for too long, it asks no more. */
int debuginfod_fetch(struct debuginfod *debuginfod, struct cursor build_id, const char *module);
