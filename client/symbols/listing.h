/* A module's instructions, sampled or not, with where each came from and what it refers to. */
#pragma once

#include "client/store/profile.h"

/* The strings last as long as the listing does, and may be empty. */
struct origin {
    const char *function, *file;
    const char *md5; /* of that file, as the compiler saw it */
    uint32_t line;
};

/* All of it lasts for the call alone. */
struct listed {
    uint64_t address;
    size_t size;
    const char *text;
    uint64_t branch;              /* where a direct call or jump goes, or 0 */
    const char *target;           /* a name for that, or for the data that it uses, or "" */
    const struct origin *origins; /* the real function, and then those inlined into it */
    size_t origin_count;
};

typedef void listed_fn(void *context, const struct listed *instruction);

struct listing;

/* The error says why the module's code cannot be shown. */
MUST_USE struct error *listing_create(const struct profile *profile, uint32_t module,
                                      struct listing **listing);
/* Accepts NULL. */
void listing_destroy(struct listing *listing);

/* A location's offset as the address that a disassembler or a debugger would show. */
uint64_t listing_address(const struct listing *listing, uint64_t offset);
/*
 * Lists the function, or the part of one, that holds the address, and returns where it ends.
 * Returns 0 if its bounds or its bytes are not known.
 */
uint64_t listing_each(struct listing *listing, uint64_t address, listed_fn *each, void *context);
