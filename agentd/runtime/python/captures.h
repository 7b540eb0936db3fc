/*
 * The Python processes, and the stacks that have been read from them and await their records.
 * Stacks are read on whichever thread has the moment. The rest is for the main thread.
 */
#pragma once

#include "agentd/runtime/python/reader.h"

/* A process's children are read too, from their first sample, as long as they have its image. */
void captures_add(uint32_t pid, const struct python_image *image);
void captures_remove(uint32_t pid);

/* A capture_fn. */
void captures_take(const struct moment *moment);
/* Hands over what was taken at that moment, or gives NULL. */
struct python_stack *captures_claim(uint32_t pid, uint32_t tid, uint64_t time_ns);
