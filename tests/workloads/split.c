/* split SECONDS: uses that much CPU time, three quarters in hot_a and one quarter in hot_b. */
#include <stdlib.h>
#include <time.h>

#define KEPT_APART __attribute__((noinline))

static volatile unsigned long sink;

#define CHURN(rounds, start)                                                                       \
    unsigned long value = start;                                                                   \
    for (unsigned long i = 0; i < (rounds); i++)                                                   \
        value = (value ^ (value >> 7)) * 6364136223846793005UL + 1;                                \
    sink = value

KEPT_APART void hot_a(unsigned long rounds)
{
    CHURN(rounds * 3, sink + 1);
}

KEPT_APART void hot_b(unsigned long rounds)
{
    CHURN(rounds, sink + 2);
}

/* The work after each call keeps it from becoming a jump. */
KEPT_APART void outer_a(unsigned long rounds)
{
    hot_a(rounds);
    sink += 1;
}

KEPT_APART void outer_b(unsigned long rounds)
{
    hot_b(rounds);
    sink += 2;
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
    /* Rounds of uneven length cannot fall into step with the sampling. */
    for (unsigned long turn = 0; (double)clock() / CLOCKS_PER_SEC < seconds; turn++) {
        unsigned long rounds = 1500000 + turn * 7919 % 500000;
        outer_a(rounds);
        outer_b(rounds);
    }
    return 0;
}
