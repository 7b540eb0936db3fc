/* What `struct names` holds, and how a result keeps it. */
#pragma once

#include "client/symbols/names.h"

#include <glib.h>

#define MAX_NAMES_AT_LOCATION 256

/* Its names are `count` of the list, from `first`. */
struct location_names {
    uint32_t first, count;
};

/* String ids for the fields of struct module_names. */
struct module_strings {
    uint32_t symbols, origin, advice;
};

struct names {
    struct digest fingerprint; /* of the profile's modules and locations */
    VEC(struct module_strings) modules;
    VEC(struct location_names) locations;
    VEC(struct name) list;
    VEC(const char *) strings;
    /* The strings are in one of these two. */
    GStringChunk *chunk;
    char *text;
};

/* With room for the profile's modules and locations, and no strings. */
struct names *index_create(const struct profile *profile);
/* NULL if it is missing, damaged or for another profile. */
struct names *index_read(const struct result *result, const struct profile *profile);
MUST_USE struct error *index_write(struct result *result, const struct names *names);
