/*
 * Keeps the cache within $SONDE_CACHE_SIZE. Only a run that has added to it does anything, and that
 * is to note its bytes in a ledger. When the ledger's sum passes the limit, the entries that were
 * used longest ago go. Whoever has one open reads on, and whoever comes for one finds a miss.
 */
#pragma once

#include "common/error.h"

/* Any thread may call it. */
void cache_note_growth(uint64_t bytes);
/* Call it at the end of the run. It fails only if the variable makes no sense. */
MUST_USE struct error *cache_keep_limit(void);
