/* loops TURNS, for aarch64: long_loop() runs 6 * TURNS instructions, and short_loop() 2 * TURNS. */
#include <stdlib.h>

#define LOOP(name)                                                                                 \
    __attribute__((noipa)) static void name(long turns)                                            \
    {                                                                                              \
        __asm__ volatile("1: subs %0, %0, 1\n b.ne 1b" : "+r"(turns) : : "cc");                    \
    }

LOOP(long_loop)
LOOP(short_loop)

int main(int argc, char **argv)
{
    long_loop(3 * atol(argv[1]));
    short_loop(atol(argv[1]));
    return 0;
}
