/* Writing a pack where the user asked for it. */
#pragma once

#include "client/query/filter.h"

/* Replaces `path` in one step. Gives the text that lists the contents, for free(). */
MUST_USE struct error *pack_write(const struct query *query, const char *path, bool binaries,
                                  char **listing);
