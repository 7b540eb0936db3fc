/*
 * The earlier recordings of a standing session: NAME.previous, then NAME.previous-2 and
 * NAME.previous-3. Their number is bounded, so a session that keeps dying cannot fill the disk.
 */
#pragma once

#define PREVIOUS_SUFFIX ".previous"
/* A longer name leaves no room for the suffix. */
#define PREVIOUS_NAME_LIMIT 50

/* Makes the spool NAME.previous, unless its session is alive or it has nothing in it. */
void previous_set_aside(int directory, const char *name);
