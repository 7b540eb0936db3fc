/* A TARGET, taken apart. No part of it can pass for an option or mean anything to a shell. */
#pragma once

#include "common/error.h"

struct destination {
    char *user, *host, *port; /* `user` and `port` may be NULL */
};

/* [user@]host[:port] or ssh://..., where an IPv6 address needs brackets only before a port. */
MUST_USE struct error *destination_parse(const char *text, struct destination *destination);
void destination_deinit(struct destination *destination);
