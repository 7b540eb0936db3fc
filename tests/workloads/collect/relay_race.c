/*
 * Each thread starts its successor and exits, until a line comes on stdin. The thread that is
 * there by then uses 0.3 s.
 */
#include "busy.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

BUSY_FUNCTION(last_leg)

static atomic_bool finishing;
static pthread_attr_t detached;

static void *runner(void *unused)
{
    if (finishing) {
        last_leg(0.3);
        exit(0);
    }
    pthread_t next;
    busy(0.0002);
    while (pthread_create(&next, &detached, runner, NULL))
        continue;
    return NULL;
}

int main(void)
{
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    runner(NULL);
    puts("ready");
    fflush(stdout);
    getchar();
    finishing = 1;
    pthread_exit(NULL);
}
