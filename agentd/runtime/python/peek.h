/*
 * Reads scattered pieces of a thread's memory with few system calls: what is likely to be needed is
 * fetched in one, and the rest as it is asked for. One lasts for a single capture.
 */
#pragma once

#include "agentd/runtime/python/image.h"

#define PEEK_PIECES 512
#define PEEK_ROOM (128 * KIB)

struct peeker {
    uint32_t tid;
    size_t count, fetched; /* of the pieces; the others are only wanted */
    size_t last, used;
    struct extent pieces[PEEK_PIECES];
    uint32_t places[PEEK_PIECES]; /* in `bytes` */
    uint8_t bytes[PEEK_ROOM];
};

void peek_init(struct peeker *peeker, uint32_t tid);
/* A hint, which the next peek() acts on. */
void peek_want(struct peeker *peeker, struct extent extent);
/* The bytes, until the next call; NULL unless all can be read. `size` is at most half the room. */
const uint8_t *peek(struct peeker *peeker, uint64_t address, size_t size);
/* 0 if it cannot be read. */
uint64_t peek_word(struct peeker *peeker, uint64_t address);

static inline uint64_t word_at(const uint8_t *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, bytes + offset, sizeof(word));
    return word;
}
