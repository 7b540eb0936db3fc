/* Decoding protobuf from a peer or a file in bounded memory, and filling in `bytes` fields. */
#pragma once

#include "common/base.h"

#include <protobuf-c/protobuf-c.h>
#include <string.h>

/* Owns the last message decoded with it. All zeroes is an empty one. */
struct decoder {
    struct decoder_block *blocks;
    size_t allowance;
};

/*
 * Returns NULL if the bytes are malformed or would take far more memory than an honest message of
 * their size. The message lasts until the decoder's next use.
 */
void *decoder_unpack(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
                     const uint8_t *bytes, size_t size);
void decoder_deinit(struct decoder *decoder);

/* A deep copy, for protobuf_c_message_free_unpacked(). */
void *message_copy(const ProtobufCMessage *message);

/* Borrows the text. */
static inline ProtobufCBinaryData bytes_of(const char *text)
{
    return (ProtobufCBinaryData){.len = strlen(text), .data = (uint8_t *)text};
}

/* A copy, up to the first NUL, for the caller to free. */
static inline char *bytes_to_string(ProtobufCBinaryData bytes)
{
    return xstrndup(bytes.data, bytes.len);
}
