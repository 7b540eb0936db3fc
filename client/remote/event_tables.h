/*
 * libpfm4's names for a processor's own events. The table is chosen by the target's processor,
 * never this machine's. The library is large, so it is loaded only when an agent asks.
 */
#pragma once

#include "common/error.h"
#include "proto/wire.pb-c.h"

/* libpfm4's name for the table of that processor, or NULL. */
const char *event_table_for(const Pb__Lookup *processor);

/*
 * Sets `encodings`, which has a place for each of the Start's events, to "" for those that the
 * agent did not ask about. The caller frees them with g_free(). It is an error if libpfm4 lacks
 * one too.
 */
MUST_USE struct error *event_tables_answer(const Pb__Lookup *lookup, const Pb__Start *start,
                                           char **encodings);
