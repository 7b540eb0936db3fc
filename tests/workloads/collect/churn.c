/*
 * After a line on stdin, short threads come and go on two CPUs at once for a second. Then 0.3 s is
 * used on each of the two. It prints its CPU time, and waits for the end of stdin.
 */
#define _GNU_SOURCE
#include "busy.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

BUSY_FUNCTION(afterwards)

static atomic_bool enough;

static void *leave(void *unused)
{
    return NULL;
}

static void *churn(void *cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    sched_setaffinity(0, sizeof(only), &only);
    for (pthread_t thread; !enough && !pthread_create(&thread, NULL, leave, NULL);)
        pthread_join(thread, NULL);
    afterwards(0.3);
    return NULL;
}

int main(void)
{
    getchar();
    pthread_t threads[2];
    for (size_t cpu = 0; cpu < 2; cpu++)
        pthread_create(&threads[cpu], NULL, churn, (void *)cpu);
    sleep(1);
    enough = 1;
    for (size_t cpu = 0; cpu < 2; cpu++)
        pthread_join(threads[cpu], NULL);
    printf("%f\n", (double)clock() / CLOCKS_PER_SEC);
    fflush(stdout);
    getchar();
}
