/* pulse BEATS: is mostly idle. It prints each beat's number, twenty a second, and exits with 7. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noinline)) void beat(void)
{
    for (unsigned long i = 0; i < 500000; i++)
        sink += i;
}

int main(int argc, char **argv)
{
    for (int count = 0; count < atoi(argv[1]); count++) {
        beat();
        dprintf(STDOUT_FILENO, "%d\n", count);
        usleep(50000);
    }
    return 7;
}
