/*
 * Names for code that has no symbol, read from the instructions themselves (x86-64, i386 and
 * aarch64). Each takes an outline whose `code` is sealed, and adds the new spans to `named`.
 */
#pragma once

#include "client/symbols/table.h"
#include "common/elf_file.h"
#include "common/map.h"

/* Maps the address of each slot that the loader fills in to the symbol that goes there. */
void stubs_read_slots(Elf *elf, const struct table *outline, struct map *slots);
void stubs_free_slots(struct map *slots);

/* "NAME@plt", by the slot that each stub jumps through, so whatever the linker's layout. */
void stubs_name_plt(Elf *elf, struct table *outline, span_list *named);
/* A vDSO function that only jumps to unnamed code lends its name to that code. */
void stubs_name_vdso_bodies(Elf *elf, const span_list *bounds, const struct table *outline,
                            span_list *named);
