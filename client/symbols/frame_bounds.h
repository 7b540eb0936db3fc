/* Where functions start and end according to the unwind tables, which stripping leaves in. */
#pragma once

#include "client/symbols/table.h"
#include "common/elf_file.h"

/* Adds a span, of value 0, for each entry of .eh_frame and .debug_frame. */
void frame_bounds_read(Elf *elf, span_list *bounds);
