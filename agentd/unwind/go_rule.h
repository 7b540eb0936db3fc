/* Rules for Go code, from the table that its runtime keeps. */
#pragma once

#include "agentd/unwind/rule.h"
#include "common/go_table.h"

/* False outside Go code. */
bool go_rule(const struct go_table *table, const struct arch *arch, uint64_t address,
             bool after_call, struct rule *rule);
