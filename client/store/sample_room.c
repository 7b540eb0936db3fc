#include "client/store/sample_room.h"

#include <glib.h>
#include <sys/mman.h>
#include <sys/uio.h>

#define MOST_RESERVED 30000000
#define WORTH_PREPARING (4 * MIB)

/* It changes no byte, so it does no harm if the array has moved by then. */
static void *fault_in(void *context)
{
    g_autofree struct iovec *range = context;
    for (size_t at = 0; at < range->iov_len; at += WORTH_PREPARING)
        madvise((char *)range->iov_base + at, MIN(WORTH_PREPARING, range->iov_len - at),
                MADV_POPULATE_WRITE);
    return NULL;
}

void sample_room_reserve(struct profile *profile, uint64_t claimed, size_t journal_size)
{
    __auto_type samples = &profile->metrics.items[METRIC_CPU].samples;
    size_t expected = MIN(claimed, MOST_RESERVED);
    VEC_RESERVE(samples, expected + expected / 8);
    size_t slack = (uintptr_t)samples->items % (uintptr_t)getpagesize();
    size_t size = samples->capacity * sizeof(*samples->items);
    if (size < WORTH_PREPARING)
        return;
    char *start = (char *)samples->items - slack;
    madvise(start, size + slack, MADV_HUGEPAGE);
    /* A sample takes a byte or more, so a false claim costs nothing. */
    size_t believed = MIN(expected, journal_size) * sizeof(*samples->items);
    if (samples->count || believed < WORTH_PREPARING)
        return;
    struct iovec range = {start, believed};
    g_thread_unref(g_thread_new("pages", fault_in, g_memdup2(&range, sizeof(range))));
}
