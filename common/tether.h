/*
 * Carries messages across a link that may drop, each exactly once and in order. Both ends use it,
 * for the standard streams, signals, orders and the exit status. A sender keeps each such lasting
 * message until `received` says that it has arrived, and sends the rest again on the next link.
 */
#pragma once

#include "common/wire.h"

struct tether {
    struct evbuffer *output; /* where lasting messages are put */
    uint64_t received;       /* the bytes of those from the other end */

    struct evbuffer *link, *kept;
    uint64_t kept_from, confirmed;
};

/* It starts with no link, and must stay where it is. */
void tether_init(struct tether *tether);
void tether_deinit(struct tether *tether);

/* `arrived` is the other end's `received`. */
MUST_USE struct error *tether_connect(struct tether *tether, struct evbuffer *link,
                                      uint64_t arrived);
void tether_disconnect(struct tether *tether);
/* Call it for each message that comes, with its size on the wire. */
MUST_USE struct error *tether_note(struct tether *tether, const Pb__Message *message, size_t size);
