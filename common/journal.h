/*
 * A stream on disk: Entry messages, each behind its length and CRC-32 (32 bits each,
 * little-endian). It is only ever appended to, so one that was cut off at any byte reads up to its
 * last whole entry.
 */
#pragma once

#include "common/cursor.h"
#include "common/error.h"
#include "common/message.h"
#include "proto/profile.pb-c.h"

/* The most that a message may take, on the wire or on disk, before or after decompression. */
#define MESSAGE_LIMIT (8 * MIB)
/* zstd's window in a segment is at most 2 to this power. */
#define SEGMENT_WINDOW_LOG 18

/* A result's `format` file is this, the version and a newline. */
#define RESULT_FORMAT_PREFIX "sonde result "
#define RESULT_FORMAT_VERSION 1

/* ENTRY(BATCH, .batch = b) points to an entry that lasts until the end of the enclosing block. */
#define ENTRY(kind, ...)                                                                           \
    (&(Pb__Entry){.base = PROTOBUF_C_MESSAGE_INIT(&pb__entry__descriptor),                         \
                  .kind_case = PB__ENTRY__KIND_##kind,                                             \
                  __VA_ARGS__})

/* The bytes that it takes in a journal. */
size_t journal_size(const Pb__Entry *entry);
MUST_USE struct error *journal_append(int fd, const Pb__Entry *entry);

enum journal_status {
    JOURNAL_ENTRY,
    JOURNAL_END,
    JOURNAL_CUT,     /* the bytes stop inside an entry */
    JOURNAL_DAMAGED, /* a wrong checksum, length or encoding */
};

/* The entry belongs to the decoder. */
enum journal_status journal_next(struct cursor *journal, struct decoder *decoder,
                                 const Pb__Entry **entry);
