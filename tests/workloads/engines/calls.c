/*
 * calls SECONDS: spends about that long in computing and in reading /dev/zero, by turns. It prints
 * the share of the reading, and fails if a read is short.
 */
#include "../collect/busy.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

BUSY_FUNCTION(compute)

__attribute__((noipa)) void fetch(int fd)
{
    static char buffer[1 << 19];
    for (int i = 0; i < 100; i++) {
        if (read(fd, buffer, sizeof(buffer)) != sizeof(buffer))
            exit(1);
    }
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
