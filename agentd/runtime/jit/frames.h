/*
 * Finds the caller of generated code. Most JITs keep a chain of frame records, but a function has
 * none in its prologue and epilogue, and a stub or a small leaf may have none at all. Wherever the
 * stack leaves room for doubt, the function's instructions decide.
 */
#pragma once

#include "agentd/unwind/guide.h"

/* Whether the frame pointer leads to a caller, with no other return address below it. */
bool frames_record_is_certain(const struct walk *walk);

/*
 * A rule from the instructions, which lie around the walk's pc at `at`; RULE_NONE if they do not
 * tell. `entry` is where the function starts among them, or UINT64_MAX.
 */
struct rule frames_trace(const struct walk *walk, struct code *code, uint64_t entry, uint64_t at);

/*
 * When .NET replaces a method in the middle of a loop, the old code stays on the stack as if it had
 * called the new, and the chain of records passes it by. True at such a frame, with the rule for
 * it. `size` is from trace_frame_size().
 */
bool frames_is_replaced(const struct walk *walk, uint64_t size, struct rule *rule);
/* Whether the rule ends the frame just where the frame pointer's record does. */
bool frames_ends_at_record(const struct walk *walk, const struct rule *rule);

/* For a JIT that is known to keep the chain: what to do when the instructions do not tell. */
struct rule frames_assume(const struct walk *walk, bool may_be_frameless);
