/* shapes SHAPE spends a moment in main -> outer -> something, with a stack of that shape. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <ucontext.h>
#endif

#define FUNCTION __attribute__((noinline))
#define ROUND 1000000

#ifndef LOCALS
#define LOCALS 1
#endif

void hot(long count);
void bare_leaf(long count);
void bare_scratch(long count);
void own_caller(long count);

static volatile int sink;
static const char *shape;
static char other_stack[1 << 16];

static int is(const char *name)
{
    return strcmp(shape, name) == 0;
}

FUNCTION static void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        hot(ROUND);
    sink++;
}

FUNCTION static void inner_handler(int signal)
{
    hot(ROUND);
    sink++;
}

FUNCTION static void outer_handler(int signal)
{
    raise(SIGUSR2);
    sink++;
}

FUNCTION static void coroutine(void)
{
    hot(ROUND);
    sink++;
}

static void switch_context(void)
{
#ifdef __GLIBC__
    static ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)};
    there.uc_link = &here;
    makecontext(&there, coroutine, 0);
    swapcontext(&here, &there);
#endif
}

/* An x86-64 loop in anonymous memory, with a frame pointer or with no frame. */
static void (*generate(int framed))(long)
{
    static const char with[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
    static const char without[] = "\x48\xff\xcf\x75\xfb\xc3";
    static void *code;
    if (!code) {
        code = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, framed ? with : without, framed ? sizeof(with) : sizeof(without));
        mprotect(code, 4096, PROT_READ | PROT_EXEC);
    }
    return (void (*)(long))code;
}

FUNCTION void outer(void)
{
    volatile char locals[LOCALS];
    struct timespec now;
    for (size_t i = 0; i < LOCALS; i += 1024)
        locals[i] = 1;
    if (is("plain") || is("thread"))
        hot(ROUND);
    else if (is("recursion"))
        recurse(5000);
    else if (is("signal") || is("altstack"))
        raise(SIGUSR1);
    else if (is("context"))
        switch_context();
    else if (is("generated") || is("generated_leaf"))
        generate(is("generated"))(ROUND);
#ifndef __i386__
    else if (is("bare_leaf"))
        bare_leaf(ROUND);
    else if (is("bare_scratch"))
        bare_scratch(ROUND);
    else if (is("own_caller"))
        own_caller(ROUND);
#endif
    for (int i = is("vdso") ? 10000 : 0; i; i--)
        clock_gettime(CLOCK_MONOTONIC, &now);
    sink += locals[0];
}

static int has_time(void)
{
    return clock() < CLOCKS_PER_SEC / 4;
}

FUNCTION static void *thread_main(void *unused)
{
    while (has_time())
        outer();
    return NULL;
}

int main(int argc, char **argv)
{
    shape = argv[argc - 1];
    int flags = is("altstack") ? SA_ONSTACK : 0;
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer_handler, .sa_flags = flags}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler, .sa_flags = flags}, NULL);
    pthread_t thread;
    if (is("thread") && pthread_create(&thread, NULL, thread_main, NULL) == 0)
        pthread_join(thread, NULL);
    while (has_time())
        outer();
    exit(0);
}
