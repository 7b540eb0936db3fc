/*
 * The table that Go's runtime uses for its own tracebacks (.gopclntab), from Go 1.16 on. Stripping
 * leaves it in place. Addresses are the file's own, and everything points into the Elf's mapping,
 * so there is nothing to release.
 */
#pragma once

#include "common/elf_file.h"

enum go_version {
    GO_1_16,
    GO_1_18,
    GO_1_20, /* and later */
};

struct go_table {
    Elf *elf;
    enum go_version version;
    uint8_t pc_step, word_size;
    uint32_t function_count;
    uint64_t address, size; /* of the table; the size is 0 if it has no section of its own */
    uint64_t text;          /* what the functions' entries are relative to */
    struct cursor names, units, files, series, functions;
};

enum go_flag {
    GO_FLAG_TOPFRAME = 1, /* the outermost frame of a stack; Go 1.16 sets no flags */
    GO_FLAG_SPWRITE = 2,  /* it switches stacks, so its stack deltas cannot be trusted */
};

struct go_function {
    uint64_t start, end; /* the end is the next function's start, so it includes padding */
    const char *name;
    uint8_t flags;
    /* The rest is for the functions below. */
    uint32_t sp_series, file_series, line_series, inline_series, unit;
    struct cursor inline_tree_slot;
};

/* False, and quickly, if this is not a Go program. */
bool go_table_init(struct go_table *table, Elf *elf);
/* By position, in address order. */
bool go_function_get(const struct go_table *table, uint32_t index, struct go_function *function);
/* False outside Go code. */
bool go_function_find(const struct go_table *table, uint64_t pc, struct go_function *function);
/* How far the stack pointer at `pc` is below its value at the function's entry; -1 if unknown. */
int32_t go_sp_delta(const struct go_table *table, const struct go_function *function, uint64_t pc);

/* A value that changes along a function: it is `value` for the addresses from `start` to `end`. */
struct go_series {
    struct cursor bytes;
    uint64_t start, end;
    int32_t value;
    uint8_t pc_step;
};

/* `offset` is one of the function's *_series. Call go_series_next() for the first value. */
struct go_series go_series_begin(const struct go_table *table, const struct go_function *function,
                                 uint32_t offset);
bool go_series_next(struct go_series *series);

/* The file that a value of the function's file series stands for, or "". */
const char *go_file_name(const struct go_table *table, const struct go_function *function,
                         int32_t file);

/* What go_inlined_call() needs to know. It searches the program's data, so ask once. */
uint64_t go_function_data(const struct go_table *table);
/*
 * The function that a value of the inline series stands for, or "". `*call_pc` gets an address
 * whose file, line and inline value are those of the call.
 */
const char *go_inlined_call(const struct go_table *table, uint64_t function_data,
                            const struct go_function *function, int32_t call, uint64_t *call_pc);
