#include "client/view/html_block.h"

#include <nettle/base64.h>
#include <string.h>

void block_begin(struct block *block, FILE *out, const char *name)
{
    block->out = out;
    block->used = 0;
    fprintf(out, "<script type=\"text/plain\" id=\"block-%s\">", name);
}

static void write_front(struct block *block, size_t size)
{
    char text[BASE64_ENCODE_RAW_LENGTH(BLOCK_BUFFER)];
    base64_encode_raw(text, size, block->bytes);
    fwrite(text, 1, BASE64_ENCODE_RAW_LENGTH(size), block->out);
    block->used -= size;
    memmove(block->bytes, block->bytes + size, block->used);
}

/* A multiple of 3 bytes needs no padding, so the pieces join into one text. */
void block_drain(struct block *block)
{
    write_front(block, BLOCK_BUFFER);
}

void block_end(struct block *block)
{
    write_front(block, block->used);
    fputs("</script>\n", block->out);
}

static void add_bytes(struct block *block, const void *bytes, size_t size)
{
    memcpy(block->bytes + block->used, bytes, size);
    block->used += size;
    if (block->used >= BLOCK_BUFFER)
        block_drain(block);
}

void block_float(struct block *block, float value)
{
    add_bytes(block, &value, sizeof(value));
}

void block_double(struct block *block, double value)
{
    add_bytes(block, &value, sizeof(value));
}
