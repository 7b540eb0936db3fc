/* Reads the x86-64 instructions that HotSpot generates, to tell where a frame's caller is. */
#pragma once

#include "agentd/runtime/hotspot/blobs.h"
#include "agentd/unwind/machine.h"

/* The caller's registers, in terms of this frame's. All zeroes leads nowhere. */
struct way_out {
    struct symbolic pc, sp, fp;
};

/* For a frame that ends, with its return address, `size` bytes above the stack pointer. */
struct way_out follow_frame_size(uint32_t size);

/*
 * Runs on from `pc` until the code leaves its frame, or a compiled method's frame is plainly whole.
 * `last` is where a run that left by straight code did so, and else 0.
 */
struct way_out follow_code(const struct jvm *jvm, const struct blob *blob, uint64_t pc,
                           bool after_call, uint64_t *last);

/* The start of the loop whose end straight code reaches from `pc`, below `limit`; or 0. */
uint64_t follow_loop(const struct jvm *jvm, const struct blob *blob, uint64_t pc, uint64_t limit);

/* Where the interpreter has yet to make a method's frame. */
struct entry_code {
    uint64_t start, pop, push; /* the return address is in rax between the last two */
};

#define MOST_ENTRY_CODES 8

void follow_find_entries(const struct jvm *jvm, struct entry_code entries[MOST_ENTRY_CODES]);
/* False unless the pc is in one of those. */
bool follow_entry(const struct entry_code entries[MOST_ENTRY_CODES], uint64_t pc,
                  struct way_out *way);

/* Whether a call comes just before the address. `target` is 0 if the call does not show it. */
bool follow_call(const struct jvm *jvm, uint64_t address, uint64_t *target);
