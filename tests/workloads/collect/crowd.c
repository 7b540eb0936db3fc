/* crowd N: starts N threads, prints "ready", waits for a line; then each uses 1.5 ms, in turn. */
#include "busy.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

BUSY_FUNCTION(take_turn)

static sem_t turn;

static void *member(void *unused)
{
    sem_wait(&turn);
    take_turn(0.0015);
    sem_post(&turn);
    return NULL;
}

int main(int argc, char **argv)
{
    int count = atoi(argv[1]);
    pthread_t *threads = calloc((size_t)count, sizeof(*threads));
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    sem_init(&turn, 0, 0);
    for (int i = 0; i < count; i++) {
        if (pthread_create(&threads[i], &small, member, NULL))
            return 1;
    }
    puts("ready");
    fflush(stdout);
    getchar();
    sem_post(&turn);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
