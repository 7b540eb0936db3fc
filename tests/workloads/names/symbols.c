/* A symbol of each awkward kind, and a call through each kind of stub. */
#include <stdlib.h>
#include <string.h>

volatile long sink;

void exported(void)
{
    sink = 1;
}

static __attribute__((noinline, used)) void after_exported(void)
{
    for (int i = 0; i < 100; i++)
        sink += i;
}

__attribute__((noinline)) void __private_name(long n)
{
    if (n == 42)
        abort();
    sink = n;
}
extern void public_name(long n) __attribute__((weak, alias("__private_name")));

static void fast_variant(void)
{
    sink = 2;
}
static void (*choose(void))(void)
{
    return fast_variant;
}
void dispatched(void) __attribute__((ifunc("choose"), visibility("hidden")));

static inline void both_ways(long n)
{
    sink = n * 7;
}
void (*volatile not_inlined)(long) = both_ways;

__asm__(".text\n"
        ".globl sizeless\n"
        "sizeless: .cfi_startproc\n"
        "nop\n"
        "inner_label: nop\n"
        "ret\n"
        ".cfi_endproc\n"
        ".cfi_startproc\n"
        "nop\n"
        "ret\n"
        ".cfi_endproc\n");

int main(int argc, char **argv)
{
    dispatched();
    both_ways(argc);
    sink = (long)strlen(argv[0]) + rand() + (long)getenv(argv[0]);
    sink = (long)&getenv;
    return 0;
}
