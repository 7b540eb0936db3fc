#include "agentd/runtime/python/peek.h"

#include "agentd/host/system_call.h"

#include <sys/uio.h>

#define SMALL_PAGE (4 * KIB)
/* The kernel takes as long over one more piece as over this many more bytes. */
#define NEAR 1024
#define NEIGHBOURS 4

void peek_init(struct peeker *peeker, uint32_t tid)
{
    peeker->tid = tid;
    peeker->count = peeker->fetched = peeker->last = peeker->used = 0;
}

void peek_want(struct peeker *peeker, struct extent extent)
{
    for (size_t i = peeker->count; i > peeker->fetched && i + NEIGHBOURS > peeker->count; i--) {
        struct extent *other = &peeker->pieces[i - 1];
        uint64_t start = MIN(other->start, extent.start);
        uint64_t size = MAX(other->start + other->size, extent.start + extent.size) - start;
        if (size <= other->size + extent.size + NEAR) {
            *other = (struct extent){start, size};
            return;
        }
    }
    if (peeker->count < PEEK_PIECES)
        peeker->pieces[peeker->count++] = extent;
}

/* The kernel stops at the first piece that it cannot read. */
static void fetch_wanted(struct peeker *peeker)
{
    struct iovec there[PEEK_PIECES], here = {peeker->bytes + peeker->used, 0};
    const struct extent *wanted = peeker->pieces + peeker->fetched;
    size_t count = 0;
    for (; count < peeker->count - peeker->fetched &&
           wanted[count].size <= PEEK_ROOM - peeker->used - here.iov_len;
         count++) {
        there[count] = (struct iovec){(void *)(uintptr_t)wanted[count].start, wanted[count].size};
        here.iov_len += wanted[count].size;
    }
    ssize_t got = count ? process_vm_readv((pid_t)peeker->tid, &here, 1, there, count, 0) : 0;
    for (size_t i = 0; i < count && got >= (ssize_t)wanted[i].size; i++) {
        peeker->places[peeker->fetched++] = (uint32_t)peeker->used;
        peeker->used += wanted[i].size;
        got -= (ssize_t)wanted[i].size;
    }
    peeker->count = peeker->fetched;
}

/* A frame's callers lie below it, and an object's data above its header. */
static const uint8_t *fetch_around(struct peeker *peeker, uint64_t address, size_t size)
{
    size_t before = MIN(address % SMALL_PAGE, NEAR);
    size_t wanted = before + size + MIN(-(address + size) % SMALL_PAGE, NEAR / 4);
    if (peeker->count == PEEK_PIECES || wanted > PEEK_ROOM - peeker->used)
        peek_init(peeker, peeker->tid);
    uint8_t *bytes = peeker->bytes + peeker->used;
    if (memory_peek(peeker->tid, address - before, bytes, wanted) != wanted)
        return NULL;
    peeker->pieces[peeker->count] = (struct extent){address - before, wanted};
    peeker->places[peeker->count] = (uint32_t)peeker->used;
    peeker->last = peeker->count;
    peeker->fetched = ++peeker->count;
    peeker->used += wanted;
    return bytes + before;
}

const uint8_t *peek(struct peeker *peeker, uint64_t address, size_t size)
{
    if (peeker->count > peeker->fetched)
        fetch_wanted(peeker);
    /* Pieces are mostly asked for in the order in which they were wanted. */
    for (size_t tried = 0, at = peeker->last; tried < peeker->count; tried++) {
        struct extent piece = peeker->pieces[at];
        if (extent_has(piece, address) && size <= piece.size - (address - piece.start)) {
            peeker->last = at;
            return peeker->bytes + peeker->places[at] + (address - piece.start);
        }
        at = at + 1 < peeker->count ? at + 1 : 0;
    }
    return address < SMALL_PAGE ? NULL : fetch_around(peeker, address, size);
}

uint64_t peek_word(struct peeker *peeker, uint64_t address)
{
    const uint8_t *bytes = peek(peeker, address, sizeof(uint64_t));
    return bytes ? word_at(bytes, 0) : 0;
}
