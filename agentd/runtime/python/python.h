/* CPython: puts its frames in the place of its evaluation loop. See docs/python.md. */
#pragma once

#include "agentd/runtime/runtime.h"

extern const struct runtime python_runtime;

/* A cheap guess. Knowing of it before an attach saves opening every event twice. */
bool python_is_likely(uint32_t pid);
