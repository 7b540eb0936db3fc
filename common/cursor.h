/*
 * The checked way to read bytes from outside. Reading past the end gives zeroes and sets `failed`,
 * which stays set, so a parser checks once after a group of reads. Numbers are in host order.
 */
#pragma once

#include "common/base.h"

#include <string.h>

struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.at = bytes, .end = size ? (const uint8_t *)bytes + size : bytes};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

/* Steps over `size` bytes and returns their start, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor_left(cursor)) {
        cursor->at = cursor->end;
        cursor->failed = true;
        return NULL;
    }
    const uint8_t *start = cursor->at;
    if (size)
        cursor->at += size;
    return start;
}

#define CURSOR_READER(name, type)                                                                  \
    static inline type name(struct cursor *cursor)                                                 \
    {                                                                                              \
        type value = 0;                                                                            \
        const void *bytes = cursor_take(cursor, sizeof(value));                                    \
        if (bytes)                                                                                 \
            memcpy(&value, bytes, sizeof(value));                                                  \
        return value;                                                                              \
    }

CURSOR_READER(cursor_u8, uint8_t)
CURSOR_READER(cursor_u16, uint16_t)
CURSOR_READER(cursor_u32, uint32_t)
CURSOR_READER(cursor_u64, uint64_t)

/* A NUL-terminated string, or "" if the terminator is missing. */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t left = cursor_left(cursor);
    const char *text =
        cursor_take(cursor, (left ? strnlen((const char *)cursor->at, left) : 0) + 1);
    return text ? text : "";
}
