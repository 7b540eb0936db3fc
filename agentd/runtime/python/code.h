/*
 * Copies of a process's code objects. They are made while a frame holds the original, since it may
 * be freed, and its address used for another, long before the sample is encoded.
 */
#pragma once

#include "agentd/runtime/python/peek.h"
#include "common/map.h"

struct python_code {
    /* These never change, and any thread that holds a reference may read them. */
    uint32_t serial; /* never the same for two */
    uint32_t first_line;
    uint64_t length; /* from 3.11, in units of two bytes */
    const char *name, *file;
    struct cursor lines;
    bool is_shim; /* the interpreter's own, and no function */

    uint32_t references;
    struct extent sources[4]; /* all that tells it from another */
    uint64_t copied_ns, checked_ns, hinted_ns;
};

/* All zeroes is an empty one. */
struct python_codes {
    struct map by_address;
    size_t bytes;
    uint64_t type; /* the address of PyCode_Type, once it has been seen */
};

/*
 * The longer an object has lasted, the more rarely its text is compared with the copy. In between
 * its header is, or nothing if the frame and its callers are `unchanged` since the last capture.
 * This gives the copy in that last case. Else it gives NULL, and hints what codes_read() will need.
 */
struct python_code *codes_recall(struct python_codes *codes, struct peeker *peeker,
                                 uint64_t address, bool unchanged, uint64_t now);
/* Checks the copy, or makes a new one. NULL if no code object is there. */
struct python_code *codes_read(struct python_codes *codes, const struct python_layout *layout,
                               struct peeker *peeker, uint64_t address, uint64_t now);
void codes_deinit(struct python_codes *codes);

/* Both of those that return a copy give the caller a reference. Accepts NULL. */
void code_release(struct python_code *code);

/* The line of the instruction at that offset in bytes, or of the last before it that has one. */
uint32_t code_line(const struct python_code *code, unsigned minor, int64_t offset);
