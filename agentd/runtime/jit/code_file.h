/*
 * A perf map or a jitdump that is still being written, followed into a list of pieces. Names, lines
 * and code stay in the file until a piece is sampled. The file is hostile.
 */
#pragma once

#include "agentd/runtime/jit/code_list.h"
#include "agentd/space/symbols.h"
#include "common/cursor.h"

#define LARGEST_CODE_FILE (1024 * MIB)
#define CODE_FILE_CHUNK (64 * KIB)

/* Set `format` and `fd`, which is -1 until the file is found. The rest starts as zeroes. */
struct code_file {
    const struct code_format *format;
    int fd;
    struct code_list list;
    uint64_t position;  /* up to where it has been read */
    uint64_t polled_ns; /* all that was written before this is in the list */
    bool behind;        /* not so: it has more than one poll could read */
    bool too_large;
    bool misled; /* it told of a reused address only after samples there had been named */
    unsigned restarts;

    /* The format's. What is being read was written between these two times. */
    uint64_t earliest_ns, latest_ns;
    bool skipping, untimed;
    uint64_t lines_address;
    uint32_t lines;
};

struct code_format {
    /* Takes the whole records among the bytes at `position`, and returns how far to move on. */
    uint64_t (*parse)(struct code_file *file, struct cursor bytes, uint64_t size_of_file);
    /* The piece's name, or false. `name` has room for SYMBOL_TEXT_LIMIT bytes and a NUL. */
    bool (*name)(const struct code_file *file, const struct piece *piece, char *name);
};

extern const struct code_format perf_map_format, jitdump_format;

/* Reads about `budget` bytes at most of what is new. `began_ns` is from before any try to open it.
 */
void code_file_poll(struct code_file *file, uint64_t began_ns, size_t budget);
/* False if the file no longer says what it did; it is then read again from its start. */
bool code_file_name(struct code_file *file, const struct piece *piece, char *name);
/* Takes the descriptor, or -1, in place of the one that it had. */
void code_file_replace(struct code_file *file, int fd);

/* Never 0. Only the first SYMBOL_TEXT_LIMIT bytes count, up to any NUL. */
uint32_t code_name_hash(const void *name, size_t length);

/* `size` bytes of a jitdump's piece, from `offset` into it. */
MUST_USE bool jitdump_read_code(const struct code_file *file, const struct piece *piece,
                                uint32_t offset, void *bytes, size_t size);
/* Its instructions and lines, or NULL. The JIT's line addresses are `bias` too high. */
Pb__Code *jitdump_describe(const struct code_file *file, const struct piece *piece, uint32_t bias);
