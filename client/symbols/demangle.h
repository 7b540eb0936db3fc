/* From the names that compilers and linkers use to the names that programmers wrote. */
#pragma once

#include "common/base.h"

/* The length of a symbol without its version and the suffixes of clones, such as ".part.0". */
size_t symbol_stem_length(const char *symbol);
/* Whether it is in the mangling of C++ or of Rust. */
bool symbol_is_mangled(const char *symbol);
/* C++ keeps its parameters but not its return type; Rust loses its hashes. For g_free(). */
char *symbol_demangle(const char *symbol);
