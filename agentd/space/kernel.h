/*
 * Turns kernel addresses into frames that do not give away where the kernel is loaded. The kernel
 * proper is a binary with a file of names. Loadable modules and BPF programs are named here, and
 * laid out afresh in the order in which they are sampled.
 */
#pragma once

#include "agentd/space/address_space.h"
#include "agentd/space/binaries.h"
#include "agentd/space/symbols.h"

struct kernel *kernel_create(struct binaries *binaries);
void kernel_destroy(struct kernel *kernel);
/* Sets `symbol->name` to NULL unless the name has to travel with the frame. */
struct frame kernel_frame(struct kernel *kernel, uint64_t address, struct symbol *symbol);
