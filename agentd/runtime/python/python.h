/* CPython: puts its frames in the place of its evaluation loop. See docs/python.md. */
#pragma once

#include "agentd/runtime/runtime.h"

extern const struct runtime python_runtime;
