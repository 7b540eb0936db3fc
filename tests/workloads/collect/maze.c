/* maze SECONDS BYTES: never has the same stack twice, and has BYTES of it below main. */
#include "busy.h"

#include <alloca.h>
#include <stdlib.h>

#ifndef DEPTH
#define DEPTH 200
#endif

static volatile int sink;

__attribute__((noipa)) static void wander(int depth)
{
    if (!depth) {
        busy(0.0001);
    } else if (rand() % 2) {
        wander(depth - 1);
        sink += 1;
    } else {
        wander(depth - 1);
        sink *= 3;
    }
}

int main(int argc, char **argv)
{
    size_t bytes = (size_t)atoi(argv[2]);
    char *volatile untouched = alloca(bytes);
    (void)untouched;
    while (thread_seconds() < atof(argv[1]))
        wander(DEPTH);
    return 0;
}
