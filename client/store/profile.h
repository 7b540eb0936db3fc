/*
 * A result's streams, decoded, checked and merged into tables. Ids are indexes into these tables,
 * and each is in range. What segments restated is here once. Strings are as the target gave them:
 * they are made safe where they are shown.
 */
#pragma once

#include "client/store/result.h"
#include "common/vec.h"
#include "proto/profile.pb-c.h"

/* A name that the target sent. */
struct module_symbol {
    uint64_t start, size;
    const char *name;
};

/* Two files at one path are two modules. */
struct module {
    Pb__ModuleKind kind;
    const char *path;
    const char *name; /* the path's last part */
    uint32_t stream;  /* the first that used it */
    bool identified;  /* `digest` and `size` are set, though the file may not be archived */
    struct digest digest;
    uint64_t size;
    const char *problem;               /* why the target could not supply the file, or NULL */
    VEC(struct module_symbol) symbols; /* sorted */
};

/* A distinct address; see Module in proto/profile.proto for what its offset means. */
struct location {
    uint32_t module;
    uint64_t offset;
};

struct stream {
    Pb__Header *header; /* its `host` is never NULL */
};

struct profile {
    VEC(struct stream) streams;
    VEC(struct module) modules;
    VEC(struct location) locations;
};

MUST_USE struct error *profile_load(const struct result *result, struct profile *profile);
void profile_deinit(struct profile *profile);
