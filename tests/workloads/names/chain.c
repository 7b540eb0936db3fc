/* chain SECONDS: main calls outer, which calls hot, in library.c. Each has a function inlined. */
#include <stdlib.h>
#include <time.h>

unsigned long hot(unsigned long rounds);

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void wrapper(unsigned long rounds)
{
    sink += hot(rounds);
}

__attribute__((noinline)) void outer(unsigned long rounds)
{
    wrapper(rounds);
    sink += 1;
}

int main(int argc, char **argv)
{
    while ((double)clock() / CLOCKS_PER_SEC < strtod(argv[1], NULL))
        outer(1000000);
    return 0;
}
