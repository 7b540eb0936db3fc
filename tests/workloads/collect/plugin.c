/* A library with one function, NAME, which run() calls. */
#include "busy.h"

BUSY_FUNCTION(NAME)

int run(double seconds)
{
    NAME(seconds);
    return 0;
}
