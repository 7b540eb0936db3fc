/* stages ROUNDS [EXTRA [NAP_MS]]: fixed work. `parse` does EXTRA more rounds, then it naps. */
#include <stdlib.h>
#include <unistd.h>

#define KEPT_APART __attribute__((noinline, noipa))

volatile unsigned long sink;

static inline __attribute__((always_inline)) unsigned long mix(unsigned long value, long rounds)
{
    for (long i = 0; i < rounds * 100000; i++) /* the mixing loop */
        value = (value ^ value >> 7) * 0x5851f42d4c957f2d + 1;
    return value;
}

KEPT_APART void parse(long rounds)
{
    sink = mix(sink, rounds); /* the call of mix */
#ifdef REBUILT
    sink += 12345;
#endif
}

KEPT_APART void render(long rounds)
{
    unsigned long value = sink;
    for (long i = 0; i < rounds * 100000; i++)
        value = (value ^ value >> 9) * 0x2545f4914f6cdd1d + 3; /* the rendering */
    sink = value;
}

#ifdef REBUILT
#define STORE store_anew
#else
#define STORE store
#endif

KEPT_APART void STORE(long rounds)
{
    sink = mix(sink + 1, rounds);
}

KEPT_APART void never_called(void)
{
    sink = 0;
}

KEPT_APART void handle(long rounds, long extra, long nap_ms)
{
    parse(rounds * 2 + extra); /* the call of parse */
    render(rounds * 2);
    STORE(rounds);
    if (nap_ms)
        usleep((useconds_t)nap_ms * 1000); /* the nap */
    sink++;
}

int main(int argc, char **argv)
{
    handle(atol(argv[1]), argc > 2 ? atol(argv[2]) : 0, argc > 3 ? atol(argv[3]) : 0);
    return 0;
}
