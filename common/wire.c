#include "common/wire.h"

#include "common/journal.h"

#include <endian.h>

#define HELLO_LIMIT 1024

size_t wire_put(struct evbuffer *output, const Pb__Message *message)
{
    size_t size = pb__message__get_packed_size(message);
    uint32_t prefix = htole32((uint32_t)size);
    size += sizeof(prefix);
    struct evbuffer_iovec room;
    if (evbuffer_reserve_space(output, (ev_ssize_t)size, &room, 1) != 1)
        abort();
    memcpy(room.iov_base, &prefix, sizeof(prefix));
    pb__message__pack(message, (uint8_t *)room.iov_base + sizeof(prefix));
    room.iov_len = size;
    evbuffer_commit_space(output, &room, 1);
    return size;
}

size_t wire_put_hello(struct evbuffer *output)
{
    Pb__Hello hello = PB__HELLO__INIT;
    hello.protocol = PROTOCOL_VERSION;
    hello.version = SONDE_VERSION;
    return wire_put(output, MESSAGE(HELLO, .hello = &hello));
}

void wire_put_failure(struct evbuffer *output, struct error *error, uint32_t status)
{
    Pb__Failure failure = PB__FAILURE__INIT;
    failure.message = error->message;
    failure.status = status;
    wire_put(output, MESSAGE(FAILURE, .failure = &failure));
    error_destroy(error);
}

struct error *wire_check_session_name(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    if (size && size <= SESSION_NAME_LIMIT && !name[size])
        return NULL;
    return error_new(
        "'%.80s' cannot name a session; use up to %d letters, digits, '.', '_' and '-'", name,
        SESSION_NAME_LIMIT);
}

static struct error *not_sonde(const struct wire_reader *reader)
{
    return error_new(reader->greeted ? "the other end sent a malformed message"
                                     : "the other end does not speak Sonde's protocol");
}

struct error *wire_take(struct wire_reader *reader, struct evbuffer *input,
                        const Pb__Message **message)
{
    *message = NULL;
    uint32_t prefix;
    if (evbuffer_copyout(input, &prefix, sizeof(prefix)) != sizeof(prefix))
        return NULL;
    size_t size = le32toh(prefix);
    if (size > (reader->greeted ? MESSAGE_LIMIT : HELLO_LIMIT))
        return not_sonde(reader);
    reader->size = sizeof(prefix) + size;
    if (evbuffer_get_length(input) < reader->size)
        return NULL;

    const uint8_t *bytes = evbuffer_pullup(input, (ev_ssize_t)reader->size) + sizeof(prefix);
    const Pb__Message *taken =
        decoder_unpack(&reader->decoder, &pb__message__descriptor, bytes, size);
    evbuffer_drain(input, reader->size);
    if (!taken || reader->greeted == (taken->kind_case == PB__MESSAGE__KIND_HELLO))
        return not_sonde(reader);
    if (!reader->greeted && taken->hello->protocol != PROTOCOL_VERSION)
        return error_new("the other end is Sonde %.40s, with protocol %u, and this is %s, with "
                         "protocol %u; use the same release on both",
                         taken->hello->version, taken->hello->protocol, SONDE_VERSION,
                         PROTOCOL_VERSION);
    reader->greeted = true;
    *message = taken;
    return NULL;
}
