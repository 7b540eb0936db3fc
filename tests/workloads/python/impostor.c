/* Exports what CPython does, with -DVERSION as its version, and has none of its structures. */
#include <time.h>

const unsigned long Py_Version = VERSION;
char _PyRuntime[4096] = "xdebugpy";

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void)
{
    while (clock() < CLOCKS_PER_SEC / 5) {
        for (volatile int i = 0; i < 100000; i++)
            continue;
    }
}

void PyEval_EvalFrameEx(void)
{
}

int main(void)
{
    _PyEval_EvalFrameDefault();
    return 0;
}
