#include "tests/fuzz/client/script.h"

#include "common/base.h"
#include "common/elf_file.h"
#include "common/journal.h"
#include "common/message.h"

#include <glib.h>
#include <zstd.h>

/* The low bits of a field's tag. */
enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

Pb__Script *script_parse(const uint8_t *data, size_t size)
{
    static struct decoder decoder;
    return decoder_unpack(&decoder, &pb__script__descriptor, data, size);
}

ProtobufCBinaryData script_compress(ProtobufCBinaryData plain)
{
    static uint8_t packed[MIB];
    static ZSTD_CCtx *zstd;
    zstd = zstd ?: ZSTD_createCCtx();
    size_t size = ZSTD_compressCCtx(zstd, packed, sizeof(packed), plain.data, plain.len, 1);
    REQUIRE(!ZSTD_isError(size));
    return (ProtobufCBinaryData){size, packed};
}

void script_fill_batch(const Pb__Step *step, Pb__Batch *batch)
{
    if (!batch || !step->columns)
        return;
    AUTO_FREE uint8_t *plain = xcalloc(pb__columns__get_packed_size(step->columns), 1);
    batch->columns =
        script_compress((ProtobufCBinaryData){pb__columns__pack(step->columns, plain), plain});
}

static void put_bytes(GByteArray *out, const uint8_t *start, const uint8_t *end)
{
    g_byte_array_append(out, start, (guint)(end - start));
}

static void put_varint(GByteArray *out, uint64_t number)
{
    do {
        uint8_t byte = (uint8_t)((number & 0x7f) | (number > 0x7f ? 0x80 : 0));
        g_byte_array_append(out, &byte, 1);
    } while (number >>= 7);
}

/* Returns its value as it is encoded, less any length. */
static struct cursor take_field(struct cursor *message, uint64_t *tag)
{
    *tag = cursor_uleb(message);
    if ((*tag & 7) != WIRE_VARINT)
        return cursor_split(message, (*tag & 7) == WIRE_BYTES     ? cursor_uleb(message)
                                     : (*tag & 7) == WIRE_FIXED32 ? 4
                                                                  : 8);
    const uint8_t *start = message->at;
    cursor_uleb(message);
    return (struct cursor){start, message->at, false};
}

static uint64_t tag_of(const ProtobufCFieldDescriptor *field)
{
    bool is_long =
        field->label == PROTOBUF_C_LABEL_REPEATED || field->type >= PROTOBUF_C_TYPE_STRING;
    bool is_fixed = field->type == PROTOBUF_C_TYPE_FIXED64 || field->type == PROTOBUF_C_TYPE_DOUBLE;
    return field->id << 3 | (is_long ? WIRE_BYTES : is_fixed ? WIRE_FIXED64 : WIRE_VARINT);
}

/* Columns must be of one length, so a number is more often changed than added. */
static void mutate_numbers(GByteArray *out, struct cursor numbers, bool is_list, unsigned *seed)
{
    struct cursor rest = numbers;
    for (size_t before = fuzz_below(seed, cursor_left(&numbers) + 1);
         is_list && cursor_left(&rest) > before + 1;)
        cursor_uleb(&rest);
    put_bytes(out, numbers.at, rest.at);
    put_varint(out, fuzz_number(seed, !is_list || fuzz_below(seed, 8) ? cursor_uleb(&rest) : 0));
    put_bytes(out, rest.at, rest.end);
}

static void mutate_bytes(GByteArray *out, struct cursor bytes, bool may_resize)
{
    size_t size = may_resize ? cursor_left(&bytes) : 8, room = may_resize ? 2 * size + 8 : size;
    AUTO_FREE uint8_t *copy = xcalloc(room, 1);
    if (cursor_left(&bytes))
        memcpy(copy, bytes.at, MIN(size, cursor_left(&bytes)));
    size_t changed = LLVMFuzzerMutate(copy, size, room);
    put_bytes(out, copy, copy + (may_resize ? changed : size));
}

/* Adds, drops, repeats or changes one field, at any depth. Long fields are chosen more often. */
// NOLINTNEXTLINE(misc-no-recursion): no message contains itself
static void mutate_message(GByteArray *out, const ProtobufCMessageDescriptor *type,
                           struct cursor message, unsigned *seed)
{
    struct cursor rest = message, value = {0};
    const uint8_t *start = rest.at;
    const ProtobufCFieldDescriptor *field = NULL;
    uint64_t tag = 0;
    size_t left = fuzz_below(seed, cursor_left(&message) + 1);
    while (cursor_left(&rest) > left) {
        start = rest.at;
        value = take_field(&rest, &tag);
        field = protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
    }
    size_t choice = fuzz_below(seed, 32);
    if (type->n_fields && (!field || choice < 5)) {
        field = &type->fields[fuzz_below(seed, type->n_fields)];
        tag = tag_of(field);
        value = (struct cursor){0};
        start = rest.at = rest.end;
    }
    put_bytes(out, message.at, choice == 5 ? rest.at : start);
    if (field && choice != 6) {
        g_autoptr(GByteArray) changed = g_byte_array_new();
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            mutate_message(changed, field->descriptor, value, seed);
        else if ((tag & 7) == WIRE_FIXED64 || field->type >= PROTOBUF_C_TYPE_STRING)
            mutate_bytes(changed, value, (tag & 7) == WIRE_BYTES);
        else
            mutate_numbers(changed, value, (tag & 7) == WIRE_BYTES, seed);
        put_varint(out, tag);
        if ((tag & 7) == WIRE_BYTES)
            put_varint(out, changed->len);
        g_byte_array_append(out, changed->data, changed->len);
    }
    put_bytes(out, rest.at, rest.end);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    g_autoptr(GByteArray) out = g_byte_array_new();
    mutate_message(out, &pb__script__descriptor, cursor_over(data, size), &seed);
    if (!out->len || out->len > room)
        return size;
    memcpy(data, out->data, out->len);
    return out->len;
}
