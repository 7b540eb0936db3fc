/* Recognises the binary that holds a CPython interpreter, from the file alone. */
#pragma once

#include "agentd/runtime/python/layout.h"
#include "agentd/space/address_space.h"

struct extent {
    uint64_t start, size;
};

static inline bool extent_has(struct extent extent, uint64_t address)
{
    return address - extent.start < extent.size;
}

/* Its addresses are the file's own. Adding `base` gives those in the process. */
struct python_image {
    uint64_t base;
    uint32_t binary;     /* its number */
    char refusal[48];    /* what it is, if its frames cannot be read; then nothing below is set */
    bool is_only_python; /* the binary has no program of its own beside the interpreter */
    struct python_layout layout;
    uint64_t interpreters;    /* the variable that heads their list */
    struct extent loop, cold; /* the evaluation loop, and what the compiler has moved out of it */
    struct extent locks;      /* static data in which the only futexes are the GIL's */
    uint8_t loop_bytes[32];   /* how it begins */
};

/* By its path alone, which may be that of a program that only loads the interpreter. */
bool python_is_named(const char *path);
/* False for any other binary. For the main thread. */
bool python_image_find(const struct mapping *mapping, struct python_image *image);
