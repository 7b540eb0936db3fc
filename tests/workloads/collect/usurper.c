/* A second thread uses 1 s and then calls exec, which gives it the leader's id. */
#include "busy.h"

#include <pthread.h>
#include <unistd.h>

static void *usurp(void *unused)
{
    busy(1);
    execlp("true", "true", NULL);
    return NULL;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, usurp, NULL);
    pause();
}
