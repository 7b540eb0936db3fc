/* A file's identity: the SHA-256 of its content. */
#pragma once

#include "common/error.h"

#define DIGEST_SIZE 32

struct digest {
    uint8_t bytes[DIGEST_SIZE];
};

struct digest_hex {
    char text[DIGEST_SIZE * 2 + 1];
};

struct digest digest_of_bytes(const void *bytes, size_t size);
/* Reads the whole file in bounded memory, and leaves its position alone. */
MUST_USE struct error *digest_of_file(int fd, struct digest *digest);
bool digest_equal(const struct digest *a, const struct digest *b);
struct digest_hex digest_hex(const struct digest *digest);
/* False unless `text` is exactly 64 hexadecimal digits. */
bool digest_parse(const char *text, struct digest *digest);
