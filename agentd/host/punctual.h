/* Asks the scheduler to run the calling thread as soon as it wakes. It must sleep often. */
#pragma once

#include <stdbool.h>

/*
 * Needs no privilege, and gives no guarantee. Newer kernels let a thread with a short slice in
 * first; the others do so for any that slept.
 */
void punctual_ask(void);
/* True if it may have the lowest real-time priority, which does give one. Else it only asks. */
bool punctual_insist(void);
