/*
 * A run of numbers in the HTML page, too long for JSON: LEB128 and little-endian reals, as base64
 * in an element of its own. Block in web/data.js reads it.
 */
#pragma once

#include "common/base.h"

#include <stdio.h>

#define BLOCK_BUFFER (12 * KIB)

struct block {
    FILE *out;
    size_t used;
    uint8_t bytes[BLOCK_BUFFER + 16];
};

void block_begin(struct block *block, FILE *out, const char *name);
void block_end(struct block *block);
/* For the functions below. */
void block_drain(struct block *block);

static inline void block_number(struct block *block, uint64_t number)
{
    uint8_t *at = block->bytes + block->used;
    for (; number > 127; number >>= 7)
        *at++ = (uint8_t)(number | 128);
    *at++ = (uint8_t)number;
    block->used = (size_t)(at - block->bytes);
    if (block->used >= BLOCK_BUFFER)
        block_drain(block);
}

void block_float(struct block *block, float value);
void block_double(struct block *block, double value);
