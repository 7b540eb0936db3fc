/* Rebuilds an ELF file from a process's memory, for code that has no file that can be opened. */
#pragma once

#include "agentd/host/procfs.h"

/* These return a descriptor, or -1. `scratch` is a directory, for kernels with no memfd. */

/* The vDSO, which is mapped whole. */
int memory_image_of_vdso(uint32_t tid, const struct region *region, int scratch);
/*
 * A deleted library, from its read-only segments: enough to unwind it, to name what it exports and
 * to find its debug file. Nothing that the process could have written is copied, but for the
 * dynamic section.
 */
int memory_image_of_file(uint32_t tid, const struct region *region, int scratch);
