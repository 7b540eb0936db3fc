/* Java frames, read from a HotSpot JVM's own tables. See docs/java.md. */
#pragma once

#include "agentd/runtime/runtime.h"

extern const struct runtime hotspot_runtime;
