/*
 * Machine code as text, by Capstone: x86-64 and i386 in AT&T syntax, and aarch64. The library is
 * loaded on demand, as relocating its tables would add milliseconds to the start of every command.
 */
#pragma once

#include "common/cursor.h"
#include "common/error.h"

struct decoded {
    size_t size;
    char text[208];
    uint64_t branch;    /* where a direct call or jump goes, or 0 */
    uint64_t reference; /* the memory that it addresses relative to itself, or 0 */
};

struct decoder;

/* `machine` is ELF's number for it. */
MUST_USE struct error *decoder_create(unsigned machine, struct decoder **decoder);
/* Accepts NULL. */
void decoder_destroy(struct decoder *decoder);
/* Takes at least one byte of `code`, which must have one. What it does not know shows as bytes. */
void decoder_next(struct decoder *decoder, struct cursor *code, uint64_t address,
                  struct decoded *decoded);
