/* Whether a process can be profiled, and if not, what would help. */
#pragma once

#include "common/error.h"

/* Checks that the process is alive. A thread's id is replaced by that of its process. */
MUST_USE struct error *access_resolve_pid(uint32_t *pid);
/* The error for a process that the kernel would not let the agent look at. */
ERROR_RESULT struct error *access_explain_denial(uint32_t pid);
