/* clocks SECONDS: reads one clock through the vDSO, and another through the kernel. */
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
    while ((double)clock() / CLOCKS_PER_SEC < strtod(argv[1], NULL)) {
        for (int i = 0; i < 20; i++)
            clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
    }
    return 0;
}
