/* Lists a binary's functions, named or not, from everything but its DWARF. */
#pragma once

#include "client/symbols/table.h"
#include "common/elf_file.h"

/* These fill in and seal `outline->code`. `separate` is the debug file, or NULL. */
void outline_from_elf(Elf *binary, Elf *separate, struct table *outline);
/* From the kernel's list: see Module in proto/profile.proto. */
void outline_from_kernel(int fd, struct table *outline);
