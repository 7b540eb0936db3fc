/* Messages on the byte stream between client and agent, each behind a 32-bit little-endian length.
 */
#pragma once

#include "common/error.h"
#include "common/message.h"
#include "proto/wire.pb-c.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>

#define PROTOCOL_VERSION 1
/* The most that one Fetch may ask for. */
#define FETCH_LIMIT (256 * KIB)
#define MARK_LIMIT 1000
#define SESSION_NAME_LIMIT 64
/* A link that has been silent for this long is taken for dead. */
#define SILENCE_LIMIT_S 15
/* A Failure's status. */
#define FAILURE_NO_SESSION 1

/* MESSAGE(ACK, .ack = 3) points to a message that lasts until the end of the enclosing block. */
#define MESSAGE(kind, ...)                                                                         \
    (&(Pb__Message){.base = PROTOBUF_C_MESSAGE_INIT(&pb__message__descriptor),                     \
                    .kind_case = PB__MESSAGE__KIND_##kind,                                         \
                    __VA_ARGS__})

/* Returns the number of bytes added. */
size_t wire_put(struct evbuffer *output, const Pb__Message *message);
size_t wire_put_hello(struct evbuffer *output);
/* Destroys the error. */
void wire_put_failure(struct evbuffer *output, struct error *error, uint32_t status);

/* A session's name is part of a file's. */
MUST_USE struct error *wire_check_session_name(const char *name);

/* One direction of a conversation. All zeroes is one that has not begun. */
struct wire_reader {
    struct decoder decoder;
    bool greeted;
    size_t size; /* of the last message, as it was on the wire */
};

/*
 * Takes the next message, or sets NULL if it has not all arrived. The first must be a Hello with
 * this protocol's version. The message lasts until the next call.
 */
MUST_USE struct error *wire_take(struct wire_reader *reader, struct evbuffer *input,
                                 const Pb__Message **message);
