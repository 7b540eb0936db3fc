/* A little of what compilers make: inlining, a cold part, frames of each kind, stubs, data. */
int imported(void *bytes);
int lock;
#ifndef OLD_PYTHON
const unsigned long Py_Version = 0x030c00f0;
__attribute__((section(".PyRuntime"))) char _PyRuntime[64] = {1};
#endif
__attribute__((visibility("hidden"))) void *interpreters;

static inline __attribute__((always_inline)) int inner(int *count)
{
    return *count > 3 ? imported(count) : lock++;
}

static inline __attribute__((always_inline)) int outer(int count)
{
    while (count < 9)
        count += inner(&count);
    return count;
}

__attribute__((cold, noinline)) int rare(int size) __asm__("_ZN3app4rareIiEEiT_");
int rare(int size)
{
    __attribute__((aligned(64))) char aligned[64];
    return imported(__builtin_alloca((unsigned)size)) + imported(aligned);
}

int tail(int count) __asm__("_ZN4core4tail17h0123456789abcdefE");
int tail(int count)
{
    return count ? imported(&lock) : outer(lock);
}

int _PyEval_EvalFrameDefault(int count)
{
    return count < 0 ? rare(count) + 1 : outer(count) + tail(count);
}

int PyEval_EvalFrameEx(int count)
{
    return _PyEval_EvalFrameDefault(count);
}

void *PyInterpreterState_Head(void)
{
    return interpreters;
}

void _start(void)
{
    _PyEval_EvalFrameDefault(lock);
    __builtin_trap();
}
