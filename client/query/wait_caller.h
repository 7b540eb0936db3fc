/* Tells the program's own part of a stack from the C and C++ libraries' way into the kernel. */
#pragma once

#include "client/query/selection.h"

enum lock_kind {
    LOCK_UNKNOWN,
    LOCK_MUTEX,
    LOCK_RWLOCK,
    LOCK_SEMAPHORE,
    LOCK_SPIN,
    LOCK_FILE,
    LOCK_GIL,
    LOCK_NONE, /* a condition, a barrier or a join, which nobody holds */
};

struct wait_caller {
    const char *function; /* the innermost that is the program's own, or else the leaf */
    const char *called;   /* the library's function that it called, or "" */
    uint32_t node;        /* the place of that call */
    enum lock_kind lock;  /* as the library's names tell */
};

struct wait_caller wait_caller_of(const struct query *query, uint32_t node);

/* How a cause is shown. The object is for g_free(). */
const char *cause_name(const struct cause *cause);
char *cause_object(const struct query *query, const struct cause *cause);
