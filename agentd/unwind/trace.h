/*
 * Rules for code that no table covers, found by following its instructions while keeping track of
 * what they do to the stack. Places are offsets into `code`. The work for each is bounded.
 */
#pragma once

#include "agentd/unwind/rule.h"
#include "common/map.h"

/* Pages of a mapped file become resident about this many bytes at a time. */
#define CHUNK_SIZE (64 * KIB)

struct code {
    const struct arch *arch;
    struct cursor bytes;
    struct map chunks_read;
};

struct instruction code_decode(struct code *code, uint64_t at);
enum landmark code_landmark(struct code *code, uint64_t at);

/* From a path to a return. `after_call` says that `at` is a return address. */
bool trace_to_return(struct code *code, uint64_t at, bool after_call, struct rule *rule);
/* From a path to `at`, given that a function starts at `entry`. */
bool trace_from_entry(struct code *code, uint64_t entry, uint64_t at, struct rule *rule);
/* From a nearby prologue that sets up a frame pointer and leads to `at`. */
bool trace_from_prologue(struct code *code, uint64_t at, struct rule *rule);
#define NO_FRAME_SIZE UINT64_MAX
/* How far that prologue leaves the frame pointer above the stack pointer, at `at`. */
uint64_t trace_frame_size(struct code *code, uint64_t at);
/* Whether a function can pass control to a computed address before it makes any call. */
bool trace_jumps_on(struct code *code, uint64_t entry);
/* Whether `at` is in the routine that a process starts in. */
bool trace_is_start(struct code *code, uint64_t entry, uint64_t at);

#define NO_CALL UINT64_MAX
#define UNKNOWN_TARGET (UINT64_MAX - 1)

/* The target of the call that returns to `at`: unknown if it is computed or goes through a PLT. */
uint64_t trace_call_target(struct code *code, uint64_t at);
