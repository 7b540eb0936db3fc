/* Asks the scheduler to run a thread as soon as it wakes. It must sleep often. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * For the calling thread. Needs no privilege, and gives no guarantee. Newer kernels let a thread
 * with a short slice in first; the others do so for any that slept.
 */
void punctual_ask(void);
/* True if the thread has been given the lowest real-time priority, which does give one... */
bool punctual_insist(pthread_t thread);
/* ...except against any process's thread for which this is true. */
bool punctual_insists(uint32_t tid);
