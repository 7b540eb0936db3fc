/* Finds out by trying whether threads can be held here. Errors name the cause and the remedy. */
#pragma once

#include "agentd/host/scope.h"

/* Succeeds if a child of the agent could be stopped and its registers read. */
MUST_USE struct error *ptrace_probe(void);

/* Why the process cannot be traced now; NULL if it can, or has gone. It is not disturbed. */
MUST_USE struct error *ptrace_obstacle(uint32_t pid);

/*
 * NULL if some process in the scope can be traced. The error's code is EACCES if no engine could do
 * better, because they belong to someone else.
 */
MUST_USE struct error *ptrace_check_scope(const struct scope *scope);
