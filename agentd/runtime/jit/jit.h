/* Generated code that no other module knows. */
#pragma once

#include "agentd/runtime/runtime.h"

extern const struct runtime jit_runtime;
