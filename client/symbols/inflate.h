/* Debug sections in any compression: zlib (the standard form and .zdebug), zstd and xz. */
#pragma once

#include "common/dwarf_unit.h"

#include <glib.h>

/*
 * What is inflated is added to `buffers`, which frees with g_free(). A section that is absent or
 * damaged is empty.
 */
struct cursor inflate_section(Elf *elf, const char *name, GPtrArray *buffers);
/* All of a file's DWARF sections, the large ones at the same time. */
void inflate_dwarf(Elf *elf, bool split, struct dw_file *file, GPtrArray *buffers);
/* The small ELF file of symbols in .gnu_debugdata, or NULL. Close it before `buffers` goes. */
Elf *inflate_debugdata(Elf *elf, GPtrArray *buffers);
