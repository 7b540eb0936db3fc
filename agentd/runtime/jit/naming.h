/*
 * Frames for the addresses in one process's generated code. An address that its JIT has not yet
 * told of gets a frame of its own, which is renamed if the JIT tells of it later.
 */
#pragma once

#include "agentd/runtime/jit/code_file.h"
#include "agentd/runtime/jit/dialects.h"
#include "agentd/runtime/jit/outputs.h"
#include "agentd/runtime/runtime.h"

struct naming {
    struct guest *guest;
    enum dialect dialect;
    struct outputs outputs;
    struct code_file dump, map;
    const char *refusal; /* why the map was not opened, if it is there */
    uint64_t polled_ns;
    struct binary *binary;

    VEC(struct nameless) nameless;
    struct map nameless_at; /* an address to an index, plus 1 */
    uint64_t spare, spares; /* offsets for them */
    uint64_t tried_at;      /* the files' positions, when they were last looked up */
};

/* A piece, and the file that lists it. */
struct listed_piece {
    struct code_file *file;
    struct piece *piece; /* NULL if there is none */
};

void naming_init(struct naming *naming, struct guest *guest);
void naming_deinit(struct naming *naming);
void naming_forget_frames(struct naming *naming);

static inline bool naming_has_file(const struct naming *naming)
{
    return naming->dump.fd >= 0 || naming->map.fd >= 0;
}

/* It lasts until the next call. */
struct listed_piece naming_find(struct naming *naming, uint64_t address, uint64_t time_ns);
/* Clears `listed->piece` if it turns out to be no use. */
struct frame naming_frame(struct naming *naming, struct listed_piece *listed, uint64_t address,
                          uint64_t time_ns);
/* Reads what is new, and renames the frames that it explains. */
void naming_settle(struct naming *naming, bool last);
