/* Carrying on with a result's journal, for a fetch that brings only what is new. */
#pragma once

#include "client/store/result.h"
#include "common/wire.h"

struct sequel {
    char session[SESSION_NAME_LIMIT + 1]; /* whose recording the first journal is */
    bool complete;                        /* it has all that there will ever be */
};

struct sequel sequel_describe(const struct result *result);

/*
 * Opens the first journal for appending, or creates it, and says in `request` what it already has.
 * It changes nothing in it.
 */
MUST_USE struct error *sequel_open(struct result *result, Pb__Retrieve *request, int *journal);

typedef void sequel_file_fn(void *context, const Pb__File *file);
/*
 * Cuts off what follows the last whole batch, such as a footer. It passes on each file that the
 * journal names, since an earlier fetch may have ended before it had them.
 */
MUST_USE struct error *sequel_begin(int journal, sequel_file_fn *see_file, void *context);
