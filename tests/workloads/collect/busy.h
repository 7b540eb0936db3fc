#pragma once

#include <time.h>

static inline double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Uses that much of the calling thread's CPU time, in the caller's own code. */
static inline __attribute__((always_inline)) void busy(double seconds)
{
    for (double end = thread_seconds() + seconds; thread_seconds() < end;) {
        for (volatile int i = 0; i < 100000; i++)
            continue;
    }
}

#define BUSY_FUNCTION(name)                                                                        \
    __attribute__((noipa)) void name(double seconds)                                               \
    {                                                                                              \
        busy(seconds);                                                                             \
    }
