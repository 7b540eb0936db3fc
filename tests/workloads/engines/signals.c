/*
 * Computes without end, counts the SIGRTMINs that it gets, and for each line of its input prints
 * that count.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_long count;

static void on_signal(int number)
{
    count++;
}

static void *answer(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (getchar() != EOF) {
        printf("%ld\n", count);
        fflush(stdout);
    }
    return NULL;
}

int main(void)
{
    signal(SIGRTMIN, on_signal);
    pthread_t thread;
    pthread_create(&thread, NULL, answer, NULL);
    for (;;)
        continue;
}
