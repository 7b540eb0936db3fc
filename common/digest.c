#include "common/digest.h"

#include <errno.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

struct digest digest_of_bytes(const void *bytes, size_t size)
{
    struct sha256_ctx hash;
    struct digest digest;
    sha256_init(&hash);
    sha256_update(&hash, size, bytes);
    sha256_digest(&hash, DIGEST_SIZE, digest.bytes);
    return digest;
}

struct error *digest_of_file(int fd, struct digest *digest)
{
    struct sha256_ctx hash;
    sha256_init(&hash);
    uint8_t block[64 * KIB];
    ssize_t got;
    for (off_t at = 0; (got = TEMP_FAILURE_RETRY(pread(fd, block, sizeof(block), at))) > 0;
         at += got)
        sha256_update(&hash, (size_t)got, block);
    if (got < 0)
        return error_errno("cannot read the file");
    sha256_digest(&hash, DIGEST_SIZE, digest->bytes);
    return NULL;
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a->bytes, b->bytes, DIGEST_SIZE) == 0;
}

struct digest_hex digest_hex(const struct digest *digest)
{
    struct digest_hex hex = {0};
    base16_encode_update(hex.text, DIGEST_SIZE, digest->bytes);
    return hex;
}

bool digest_parse(const char *text, struct digest *digest)
{
    struct base16_decode_ctx decoder;
    base16_decode_init(&decoder);
    size_t length = strlen(text), size = 0;
    return length == (size_t)DIGEST_SIZE * 2 &&
           base16_decode_update(&decoder, &size, digest->bytes, length, text) &&
           size == DIGEST_SIZE;
}
