#include "agentd/runtime/memory.h"

#include "agentd/host/system_call.h"

#include <errno.h>
#include <string.h>

#define BLOCK_SIZE 4096
#define BLOCK_BITS 7
#define LONGEST_CACHED_READ (2 * BLOCK_SIZE)

struct memory_block {
    uint64_t address, epoch;
    uint32_t pid;
    int error;
    uint8_t bytes[BLOCK_SIZE];
};

static int fetch(uint32_t pid, uint32_t tid, uint64_t address, void *bytes, size_t size)
{
    errno = 0;
    size_t got = memory_peek(pid, address, bytes, size);
    if (!got && errno == ESRCH && tid != pid)
        got = memory_peek(tid, address, bytes, size);
    return got == size ? 0 : errno ?: EFAULT;
}

static const struct memory_block *find_block(struct memory *memory, uint32_t pid, uint32_t tid,
                                             uint64_t address)
{
    if (!memory->blocks)
        memory->blocks = xcalloc(1 << BLOCK_BITS, sizeof(*memory->blocks));
    uint64_t hash = (address + pid) * UINT64_C(0x9e3779b97f4a7c15);
    struct memory_block *block = &memory->blocks[hash >> (64 - BLOCK_BITS)];
    if (block->address != address || block->pid != pid || block->epoch != memory->epoch) {
        block->address = address;
        block->pid = pid;
        block->epoch = memory->epoch;
        block->error = fetch(pid, tid, address, block->bytes, BLOCK_SIZE);
    }
    return block;
}

size_t memory_stride(uint64_t address)
{
    return BLOCK_SIZE - address % BLOCK_SIZE;
}

bool memory_read(struct memory *memory, uint32_t pid, uint32_t tid, uint64_t address, void *bytes,
                 size_t size)
{
    if (size > LONGEST_CACHED_READ) {
        errno = fetch(pid, tid, address, bytes, size);
        return !errno;
    }
    for (uint8_t *to = bytes; size;) {
        size_t at = address % BLOCK_SIZE, part = MIN(size, memory_stride(address));
        const struct memory_block *block = find_block(memory, pid, tid, address - at);
        if (block->error) {
            errno = block->error;
            return false;
        }
        to = mempcpy(to, block->bytes + at, part);
        address += part;
        size -= part;
    }
    return true;
}
