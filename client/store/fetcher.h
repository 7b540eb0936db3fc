/*
 * Brings each file that the agent announces into the result: from the cache if it is there, else
 * over the link, a range at a time. It asks for only as much as comes back promptly, so a batch
 * never waits long behind a file, however slow the link.
 */
#pragma once

#include "client/store/result.h"
#include "common/wire.h"

struct fetch_totals {
    uint64_t wanted, received; /* of the files that have to travel */
    uint64_t sent_bytes;       /* this end's requests */
    uint64_t release_bytes;
    unsigned failed;    /* files that changed or vanished on the way */
    unsigned too_large; /* and those that the result's disk has no room for */
};

/*
 * Who is fetching what, among the fetchers of one result. The others wait with their own copy of
 * that file, and one takes over if it does not arrive sound, or stops coming.
 */
struct fetch_claims *fetch_claims_create(void);
void fetch_claims_destroy(struct fetch_claims *claims);

/* `claims` is NULL for a fetcher that is alone. */
struct fetcher *fetcher_create(struct result *result, struct evbuffer *link,
                               struct fetch_claims *claims);
void fetcher_destroy(struct fetcher *fetcher);
/* Asks again, on a new link, for the ranges that have not come. */
void fetcher_reconnect(struct fetcher *fetcher, struct evbuffer *link);

/* These two fail if the result cannot be written, or the agent breaks the protocol. */
MUST_USE struct error *fetcher_offer(struct fetcher *fetcher, const Pb__File *file);
MUST_USE struct error *fetcher_take(struct fetcher *fetcher, const Pb__Chunk *chunk);

/* Looks again at the files that it waits for. */
MUST_USE struct error *fetcher_review(struct fetcher *fetcher);

bool fetcher_is_busy(const struct fetcher *fetcher);
const struct fetch_totals *fetcher_totals(const struct fetcher *fetcher);
