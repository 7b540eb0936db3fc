/* Chooses what goes into a pack, writes it, and says what it holds. */
#pragma once

#include "client/query/selection.h"

#include <stdio.h>

struct pack_options {
    const char *folder; /* the result's name inside the pack */
    bool binaries;
    void (*progress)(const char *path);
    int fd;
};

/*
 * The query has one result, and filters by time, host and process at most. Gives the text that
 * lists the contents, for free().
 */
MUST_USE struct error *export_pack(const struct query *query, const struct pack_options *options,
                                   char **listing);
