/* libarchive, loaded when it is needed: it brings XML and Unicode libraries that are slow to load.
 */
#pragma once

#include "common/error.h"

#include <archive.h>
#include <archive_entry.h>

/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(X) \
    X(error_string) X(filter_bytes) X(free) X(entry_filetype) X(entry_free) X(entry_hardlink) \
    X(entry_new) X(entry_pathname) X(entry_set_mode) X(entry_set_mtime) X(entry_set_pathname) \
    X(entry_set_size) X(entry_size) X(read_append_filter) X(read_data) X(read_new) \
    X(read_next_header) X(read_open_fd) X(read_support_format_tar) X(write_add_filter_zstd) \
    X(write_close) X(write_data) X(write_header) X(write_new) X(write_open_fd) \
    X(write_set_bytes_in_last_block) X(write_set_format_pax_restricted) X(write_set_options)
/* clang-format on */

#define LIBARCHIVE_MEMBER(name) __typeof__(archive_##name) *name;

/* Each function under its own name, less "archive_". */
extern struct libarchive {
    LIBARCHIVE_FUNCTIONS(LIBARCHIVE_MEMBER)
} libarchive;

MUST_USE struct error *libarchive_load(void);

static inline void libarchive_release(struct archive **archive)
{
    libarchive.free(*archive);
}
