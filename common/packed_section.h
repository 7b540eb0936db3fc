/* Debug sections in any compression: zlib (the standard form and .zdebug) and zstd. */
#pragma once

#include "common/elf_file.h"

#define COMPRESS_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
/* The most that zlib can reach. Debug data is nowhere near it in any format. */
#define MAX_INFLATE_RATIO 1032

struct packed_section {
    struct cursor stored;
    uint32_t method; /* 0 if it is not compressed */
    uint64_t size;   /* when inflated */
};

/*
 * All zeroes if it is absent or claims an impossible size. Of several with one name it takes the
 * last: GCC gives each type unit of a .dwo file a section, before that of the code's unit.
 */
struct packed_section packed_section_find(Elf *elf, const char *name);
/*
 * Its contents; empty if it is damaged, or would inflate to more than `limit`. The caller frees
 * `*buffer`, which is NULL if none was needed.
 */
struct cursor packed_section_read(struct packed_section section, size_t limit, void **buffer);
