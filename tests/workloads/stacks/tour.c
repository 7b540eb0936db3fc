/* Passes once through each kind of frame that is hard to unwind. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline)) static

void bare_leaf(long count);
void bare_scratch(long count);

static volatile int sink = 3;

FUNCTION int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

FUNCTION void leaf(void)
{
    for (int i = 0; i < 3; i++)
        sink ^= 1;
}

/* Its CFI has expressions. */
FUNCTION void realigned(int size)
{
    volatile char aligned[64] __attribute__((aligned(64)));
    volatile char *variable = alloca((size_t)size);
    aligned[0] = variable[0] = 1;
    leaf();
    sink |= aligned[0];
}

FUNCTION void handler(int signal)
{
    if (signal == SIGUSR1)
        raise(SIGUSR2);
    leaf();
    sink |= 1;
}

FUNCTION void *work(void *unused)
{
    int numbers[] = {3, 1, 2};
    char text[32];
    struct timespec now;
    qsort(numbers, 3, sizeof(*numbers), compare);
    clock_gettime(CLOCK_MONOTONIC, &now);
    snprintf(text, sizeof(text), "%d %s", numbers[0], "a");
    realigned(sink + 1);
    bare_leaf(2);
    bare_scratch(2);
    return NULL;
}

__attribute__((noreturn)) FUNCTION void finish(void)
{
    leaf();
    exit(0);
}

int main(void)
{
    pthread_t thread;
    signal(SIGUSR1, handler);
    signal(SIGUSR2, handler);
    raise(SIGUSR1);
    work(NULL);
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    if (vfork() == 0) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        _exit(0);
    finish();
}
