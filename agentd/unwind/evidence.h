/*
 * For frames that neither a table nor a path to a return explains: functions that never return,
 * and generated code, whose bytes are not at hand. The stack suggests a caller, and it is taken
 * only if the code of that caller bears it out.
 */
#pragma once

#include "agentd/unwind/walk.h"

/* Whether a function could return to the address: after a call, or into a trampoline. */
bool evidence_is_return_address(const struct walk *walk, uint64_t address);

/* Whether the rule leads from the walk's frame to such an address. */
bool evidence_bears_out(const struct walk *walk, const struct rule *rule);
/* For a function whose frame pointer points at its frame record, and for one that has no frame. */
struct rule evidence_record_rule(const struct arch *arch);
struct rule evidence_frameless_rule(const struct arch *arch);

/* Settles RULE_UNPROVEN for the walk's place: a rule that holds for every stack, or RULE_NONE. */
struct rule evidence_prove(const struct walk *walk);

/* A rule for this stack alone.
 */
bool evidence_suggest(const struct walk *walk, struct rule *rule);

/*
 * A blocked thread shows no frame pointer. For a rule that starts from it, this works it out from
 * the function's own code, and sets it only if the rule then leads to a return address.
 */
void evidence_restore_frame_pointer(struct walk *walk, const struct rule *rule);
