#ifndef FACTOR
#define FACTOR 6364136223846793005UL
#endif

static inline __attribute__((always_inline)) unsigned long mix(unsigned long seed)
{
    return (seed ^ (seed >> 7)) * FACTOR + 1;
}

__attribute__((noinline)) unsigned long hot(unsigned long rounds)
{
    unsigned long seed = rounds;
    while (rounds--)
        seed = mix(seed);
    return seed;
}
