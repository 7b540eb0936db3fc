/* Where each version of CPython keeps what a stack is read from, on a 64-bit processor. */
#pragma once

#include "common/cursor.h"

#define PYTHON_OLDEST 6
#define PYTHON_NEWEST 15

/* The same in every version. */
#define OBJECT_TYPE 8
#define OBJECT_LENGTH 16
#define TYPE_NAME 24
#define BYTES_DATA 32
#define STRING_STATE 32
/* From 3.12, a frame with such an owner is no function's: it marks where C called Python. */
#define FIRST_C_OWNER 3

/* No field of a frame or of a code object lies further in than this. */
#define LARGEST_HEADER 256

/* Offsets in bytes. */
struct python_layout {
    unsigned minor;
    uint32_t interpreters; /* in _PyRuntime, which 3.6 lacks */
    struct {
        uint32_t next, threads;
    } interpreter;
    struct {
        uint32_t next, id;
        uint32_t frame; /* in 3.11 and 3.12, it leads to a structure that has the frame */
    } thread;
    uint32_t frame_in_cframe;
    struct {
        uint32_t previous, code;
        uint32_t instruction; /* an index up to 3.10, and then an address */
        uint32_t entry;       /* `is_entry` in 3.11, and then `owner` */
    } frame;
    struct {
        uint32_t file, name, first_line, lines, instructions;
    } code;
    uint32_t ascii_data, wide_data; /* in a string */
};

/*
 * The layout of 3.`minor`. From 3.13 it is read from `runtime`, the start of _PyRuntime. False if
 * the version is not known, or what it publishes makes no sense.
 */
bool python_layout_find(unsigned minor, struct cursor runtime, struct python_layout *layout);
