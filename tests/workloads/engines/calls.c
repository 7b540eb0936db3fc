/*
 * calls SECONDS: spends about that long in computing and in reading /dev/zero, by turns. It prints
 * the share of the reading, and fails if a read is short. With LONG, it instead fills and drops
 * memory, in calls that nothing interrupts for many milliseconds.
 */
#include "../collect/busy.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

BUSY_FUNCTION(compute)

__attribute__((noipa)) void fetch(int fd)
{
#ifdef LONG
    size_t size = 64 << 20;
    munmap(mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), size);
    __asm__ volatile(""); /* keeps that from becoming a jump */
#else
    static char buffer[1 << 19];
    for (int i = 0; i < 100; i++) {
        ssize_t got = read(fd, buffer, sizeof(buffer));
        if (got != sizeof(buffer))
            err(1, "read %zd bytes", got);
    }
#endif
}

int main(int argc, char **argv)
{
    int fd = open("/dev/zero", O_RDONLY);
    double reading = 0;
    while (thread_seconds() < atof(argv[1])) {
        double start = thread_seconds();
        fetch(fd);
        double spent = thread_seconds() - start;
        reading += spent;
        compute(spent / 2);
    }
    printf("%f\n", reading / thread_seconds());
    return 0;
}
