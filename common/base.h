/* Small things that every file uses: scope guards, allocation that cannot fail, arithmetic. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN and MAX */
#include <unistd.h>

#define SONDE_VERSION "0.1.0"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* `AUTO(thing_deinit) struct thing t` calls thing_deinit(&t) when t leaves its scope. */
#define AUTO(release) __attribute__((cleanup(release)))
#define AUTO_FREE AUTO(free_pointee)
#define AUTO_CLOSE AUTO(close_fd)

static inline void free_pointee(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes *fd unless it is negative, and leaves it -1. */
static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* These move a resource out of its guard. */
#define TAKE(pointer)                                                                              \
    __extension__({                                                                                \
        __auto_type taken_ = (pointer);                                                            \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* A cast is undefined for a number that does not fit. This gives the nearest, and 0 for NAN. */
static inline uint64_t saturate(double number)
{
    return number >= 0x1p64 ? UINT64_MAX : number > 0 ? (uint64_t)number : 0;
}

/* These end the process when memory runs out, so cap a size from outside before passing it. */
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *memory, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xstrndup(const void *text, size_t size);
__attribute__((returns_nonnull)) char *xasprintf(const char *format, ...) PRINTF_LIKE(1);

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
