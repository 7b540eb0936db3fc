/* The C library's getrlimit and setrlimit use prlimit64, which RHEL 6 lacks. */
#pragma once

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline struct rlimit limit_get(int resource)
{
    struct rlimit limit = {0};
    syscall(SYS_getrlimit, resource, &limit);
    return limit;
}

static inline void limit_set(int resource, struct rlimit limit)
{
    syscall(SYS_setrlimit, resource, &limit);
}
