/* The directories that hold sessions, and what a logout does to them. */
#pragma once

#include "common/error.h"

/* Descriptors, or -1. */
struct places {
    int own;      /* the agent's private directory, with its caches */
    int sessions; /* for sockets and spools: the same, unless a logout would remove that */
};

/* `directory` is the one that the client's bootstrap chose. */
struct places places_for_client(const char *directory);
/* For an agent that runs by itself: where the bootstrap would look first. */
struct places places_for_agent(void);
/* Where the daemon keeps its standing sessions, and `sonde session` looks for them. */
const char *places_standing_path(void);
/* -1 unless this user may see the standing sessions. */
int places_open_standing(void);
/* Makes it if it is missing. It must be this user's, and closed to all others. */
MUST_USE struct error *places_make_standing(const char *path, int *fd);

/* NULL unless systemd-logind is set to end this process when its user logs out. */
const char *places_logout_warning(void);
