/* Finds a binary's call frame information and hands it to libdw, always with a search table. */
#pragma once

#include "common/elf_file.h"

#include <elfutils/libdw.h>

/* All zeroes is one with nothing in it. */
struct cfi_source {
    Elf *elf; /* of the image */
    Dwarf_CFI *cfi;
    unsigned uses;
    size_t size; /* roughly, of the file's pages that look-ups can touch */
    uint8_t *image;
    size_t image_size;
    size_t private_size; /* the image's first part; the rest maps the file */
};

void cfi_source_init_eh_frame(struct cfi_source *source, Elf *elf, int fd);
void cfi_source_init_debug_frame(struct cfi_source *source, int fd);
/* NULL if there is none. It lasts until the next call. */
Dwarf_CFI *cfi_source_use(struct cfi_source *source);
/* Gives back the file's pages in the image. They return when they are next read. */
void cfi_source_release_pages(struct cfi_source *source);
void cfi_source_deinit(struct cfi_source *source);
