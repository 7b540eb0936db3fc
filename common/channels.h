/*
 * A launched command's standard streams, relayed between descriptors and Data messages. Both ends
 * use this. A sender stays within a window of what the receiver has written, so a stalled pipe
 * holds up neither the samples nor another stream, and memory is bounded.
 */
#pragma once

#include "common/wire.h"

#include <event2/event.h>

#define CHANNEL_TERMINAL 3
#define CHANNEL_COUNT 4
/* Where a local agent finds the client's own stdin; stdout and stderr follow. */
#define SHARED_STDIO_FD 7

struct channel_hooks {
    void *context;
    void (*idle)(void *context); /* some channel has closed, or written all that it had */
    void (*writing)(void *context, unsigned channel, const uint8_t *bytes,
                    size_t size); /* or NULL */
};

/* The event base must take any kind of descriptor (EV_FEATURE_FDS) if files are relayed. */
struct channels *channels_create(struct event_base *base, struct evbuffer *output,
                                 struct channel_hooks hooks);
void channels_destroy(struct channels *channels);

/* Both take over the descriptor. A blocking one will do, and stays so. */
void channels_send_from(struct channels *channels, unsigned channel, int fd);
void channels_receive_to(struct channels *channels, unsigned channel, int fd);

/* Leaves what waits in a sender's descriptor there, or goes on reading it. */
void channels_hold(struct channels *channels, unsigned channel, bool held);

/* Takes a Data or Credit message. */
MUST_USE struct error *channels_handle(struct channels *channels, const Pb__Message *message);
/* Sends what is waiting in each descriptor and then ends, even if a writer is left. */
void channels_wind_up(struct channels *channels);
bool channels_sending(const struct channels *channels);
/* True while received bytes wait to be written. */
bool channels_writing(const struct channels *channels);
/* The bytes that this end has put on the link. */
uint64_t channels_sent_bytes(const struct channels *channels);
