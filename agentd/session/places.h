/* The directories that hold sessions, and what a logout does to them. */
#pragma once

#include "common/base.h"

/* Where a daemon keeps its standing sessions. The variable overrides it. */
#define STANDING_DIRECTORY "/var/lib/sonde"
#define STANDING_VARIABLE "SONDE_STANDING_DIRECTORY"

/* Descriptors, or -1. */
struct places {
    int own;      /* the agent's private directory, with its caches */
    int sessions; /* for sockets and spools: the same, unless a logout would remove that */
};

/* `directory` is the one that the client's bootstrap chose. */
struct places places_for_client(const char *directory);
/* For an agent that runs by itself: where the bootstrap would look first. */
struct places places_for_agent(void);
/* -1 unless this user may see the standing sessions. */
int places_open_standing(void);
/* Makes it if it is missing. -1, with errno, unless it is this user's and closed to all others. */
int places_open_private(const char *path);

/* NULL unless systemd-logind is set to end this process when its user logs out. */
const char *places_logout_warning(void);
