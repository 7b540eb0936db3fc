#include "agentd/space/stack_holes.h"

#include <sys/uio.h>

#define SMALLEST_PAGE 4096
#define MOST_PAGES 17 /* no window reaches further */

void stack_holes_fill(uint32_t tid, uint64_t start, uint64_t last)
{
    struct iovec pages[MOST_PAGES];
    size_t count = 0;
    for (uint64_t page = start / SMALLEST_PAGE; page <= last / SMALLEST_PAGE && count < MOST_PAGES;
         page++)
        pages[count++] = (struct iovec){(void *)(page * SMALLEST_PAGE), 1};
    char bytes[MOST_PAGES];
    process_vm_readv((pid_t)tid, &(struct iovec){bytes, count}, 1, pages, count, 0);
}
