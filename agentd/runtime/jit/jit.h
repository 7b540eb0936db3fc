/* Generated code that no other module knows, named from a perf map or a jitdump. */
#pragma once

#include "agentd/runtime/runtime.h"

extern const struct runtime jit_runtime;
