/*
 * The registry of binaries. A file that many processes map is one binary, opened once. One that
 * nothing maps stays a while, since the next process often maps it again.
 */
#pragma once

#include "agentd/space/binary.h"
#include "agentd/space/mapped_file.h"
#include "common/map.h"

struct binaries {
    int scratch; /* a private directory */
    /* Called before a binary is destroyed. */
    void (*forget)(void *context, struct binary *binary);
    void *context;

    struct map files; /* a hash of device and inode, to the newest binary there */
    VEC(struct binary *) idle;
    struct binary *vdso[2]; /* 64-bit, 32-bit */
    uint32_t last_number;
};

/* These three return a reference, for binary_release(). The first takes the descriptor. */
struct binary *binaries_add(struct binaries *binaries, Pb__ModuleKind kind, const char *path,
                            int fd);
/* One with no symbols yet, whose offsets will start at `first`. */
struct binary *binaries_add_runtime(struct binaries *binaries, const char *name, uint64_t first);
/* NULL if the mapping is not of an ELF file: its code is then anonymous. */
struct binary *binaries_open(struct binaries *binaries, const struct mapped_file *file);

static inline struct binary *binary_hold(struct binary *binary)
{
    binary->references++;
    return binary;
}

/* Accepts NULL. */
void binary_release(struct binaries *binaries, struct binary *binary);
/* Destroys those that have been idle too long, or are too many. */
void binaries_sweep(struct binaries *binaries, uint64_t now);
/* Every reference must have been released. */
void binaries_deinit(struct binaries *binaries);
