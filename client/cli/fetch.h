/* `sonde session fetch`: brings what a session has spooled into a new result, or an earlier one. */
#pragma once

#include "client/remote/remote.h"

struct fetch_options {
    char *session; /* "": the only one, or the one that the result is of */
    char *output;  /* NULL: the next free name */
    bool keep, finalize, quiet;
};

/* `*status` is the exit status, unless it fails. */
MUST_USE struct error *fetch_run(const struct remote_options *target,
                                 const struct fetch_options *options, int *status);
