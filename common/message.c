#include "common/message.h"

#include <stdalign.h>

/* protobuf-c's worst honest case is a column of empty strings: 2 bytes become about 50. */
#define MAX_GROWTH 64
/* No large message is like that: its bytes are numbers, which grow eightfold at most, or text. */
#define MOST_BYTES (128 * MIB)

struct decoder_block {
    struct decoder_block *next;
    alignas(max_align_t) uint8_t bytes[];
};

static void *allocate(void *context, size_t size)
{
    struct decoder *decoder = context;
    size_t whole = sizeof(struct decoder_block) + size;
    if (size > decoder->allowance || whole > decoder->allowance)
        return NULL;
    decoder->allowance -= whole;
    struct decoder_block *block = xrealloc(NULL, 1, whole);
    block->next = decoder->blocks;
    decoder->blocks = block;
    return block->bytes;
}

static void keep(void *context, void *memory)
{
}

void *decoder_unpack(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
                     const uint8_t *bytes, size_t size)
{
    decoder_deinit(decoder);
    decoder->allowance = MIN(64 * KIB + size * MAX_GROWTH, MOST_BYTES);
    ProtobufCAllocator allocator = {allocate, keep, decoder};
    return protobuf_c_message_unpack(type, &allocator, size, bytes);
}

void decoder_deinit(struct decoder *decoder)
{
    while (decoder->blocks) {
        struct decoder_block *block = decoder->blocks;
        decoder->blocks = block->next;
        free(block);
    }
}

void *message_copy(const ProtobufCMessage *message)
{
    AUTO_FREE uint8_t *packed = xcalloc(protobuf_c_message_get_packed_size(message), 1);
    return protobuf_c_message_unpack(message->descriptor, NULL,
                                     protobuf_c_message_pack(message, packed), packed);
}
