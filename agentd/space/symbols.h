/* Names that only the target knows, and that travel with the frames that use them. */
#pragma once

#include "agentd/space/binary.h"
#include "common/map.h"
#include "common/vec.h"

#define SYMBOL_TEXT_LIMIT 1000

/* A name for a range of a binary's offsets. */
struct symbol {
    struct binary *binary;
    uint64_t start, size;
    const char *name;
    const char *file; /* or NULL */
    uint32_t line;
    bool inlined;
    Pb__Code *code; /* or NULL */
};

/* Those of a runtime's binary, whose offsets are given out here and mean nothing else. */
struct symbols {
    VEC(struct symbol) list; /* by `start` */
    uint64_t end;            /* the next offset */
    size_t bytes;            /* an estimate of its memory */
    struct map texts, by_content;
    struct map parts; /* by their interned paths, the binaries that stand for source files */
};

/* A copy, which is the same for equal text. */
const char *symbols_intern_text(struct symbols *symbols, const char *text);
/* The offset of an equal symbol, which is added if there is none. It copies the text. */
uint64_t symbols_intern(struct symbols *symbols, struct symbol symbol);
/* The first of `size` new offsets. It copies the text, and takes the code. */
uint64_t symbols_add(struct symbols *symbols, struct symbol symbol);
/* The offset must have come from here. */
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t offset);
/* Accepts NULL. */
void symbols_destroy(struct symbols *symbols);
