/*
 * crowd N [SECONDS]: starts N threads, prints "ready" and waits for a line. Then each in turn uses
 * that much CPU time, by default 1.5 ms.
 */
#include "busy.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

BUSY_FUNCTION(take_turn)

static sem_t turn;
static double turn_s = 0.0015;

static void *member(void *unused)
{
    sem_wait(&turn);
    take_turn(turn_s);
    sem_post(&turn);
    return NULL;
}

int main(int argc, char **argv)
{
    int count = atoi(argv[1]);
    if (argc > 2)
        turn_s = atof(argv[2]);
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
