/* The JITs whose ways are known, and how they write names. */
#pragma once

#include "agentd/space/symbols.h"

enum dialect {
    DIALECT_OTHER,
    DIALECT_NODE,
    DIALECT_DOTNET,
};

/* What a mapping of that file shows the process to be. */
enum dialect dialect_of_path(const char *path);

/* Room for a name that dialect_parse() has to make up. */
struct made_name {
    char text[SYMBOL_TEXT_LIMIT + 1];
};

/*
 * Takes a name apart, so that all compilations of a function have the same one. It sets the
 * symbol's name, file and line, which point into `text` and `made`.
 */
void dialect_parse(enum dialect dialect, char *text, struct made_name *made, struct symbol *symbol);
