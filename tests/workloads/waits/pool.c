/* Eight threads that each sleep on a semaphore of their own, for 0.3 s. */
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static void *await_work(void *unused)
{
    sem_t own;
    sem_init(&own, 0, 0);
    sem_wait(&own);
    return unused;
}

int main(void)
{
    pthread_t thread;
    for (int i = 0; i < 8; i++)
        pthread_create(&thread, NULL, await_work, NULL);
    return usleep(300000);
}
