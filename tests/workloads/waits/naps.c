/*
 * naps SECONDS: for that long it takes short naps of two lengths between bits of work, and then it
 * sleeps once for half as long. It prints the seconds and the number of each, by its own clock.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

#define SLEEPER(name)                                                                              \
    __attribute__((noipa)) static double name(useconds_t length)                                   \
    {                                                                                              \
        double begin = now();                                                                      \
        usleep(length);                                                                            \
        return now() - begin;                                                                      \
    }

SLEEPER(blink)
SLEEPER(nap)
SLEEPER(slumber)

__attribute__((noinline)) static void work(double seconds)
{
    for (double end = now() + seconds; now() < end;)
        continue;
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? atof(argv[1]) : 1, blinks = 0, naps = 0;
    int rounds = 0;
    for (double end = now() + seconds; now() < end; rounds++) {
        blinks += blink(200);
        work(0.0002);
        naps += nap(700);
    }
    printf("%f %f %f %d\n", blinks, naps, slumber((useconds_t)(seconds * 5e5)), rounds);
    return 0;
}
