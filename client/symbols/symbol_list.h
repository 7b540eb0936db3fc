/*
 * Turns symbols, with their aliases, clones and missing sizes, into one name for each function.
 * A name never reaches past where its function is known to end.
 */
#pragma once

#include "client/symbols/table.h"

/* Of two aliases that are otherwise alike, the later kind gives the name. */
enum symbol_kind {
    SYMBOL_LABEL, /* local, and not marked as a function */
    SYMBOL_LOCAL,
    SYMBOL_OLD_VERSION,
    SYMBOL_WEAK,
    SYMBOL_GLOBAL,
    SYMBOL_EXACT, /* from a runtime's own table; its name is used as it is */
};

struct symbol {
    uint64_t start;
    uint64_t end; /* if it has no size: the furthest that it can reach */
    const char *name;
    enum symbol_kind kind;
    bool sized;
    bool indirect; /* an ifunc: the code is its resolver */
    /* Set by symbols_choose(). */
    bool is_clone;
    uint32_t stem_length;
};

typedef VEC(struct symbol) symbol_list;

/* Adds a span to the outline for each function. `bounds` is sealed; the outline is not. */
void symbols_choose(symbol_list *symbols, const span_list *bounds, struct table *outline);
