/*
 * threads MODE COUNT AMOUNT
 *
 * idle   COUNT threads sleep for good; it prints a line, and ends after AMOUNT seconds
 * secret the same, in a process that may not be traced
 * busy   COUNT threads share one CPU, for AMOUNT seconds
 * mutex  COUNT threads take turns at a mutex, which they hold while they sleep, likewise
 * spin   the same with a spin lock
 * pong   two threads pass a byte to and fro AMOUNT times, on one CPU if COUNT is 1
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_mutex_t turnstile = PTHREAD_MUTEX_INITIALIZER;
static pthread_spinlock_t spinner;
static int there[2], back[2];
static volatile int done;

static void *idle(void *unused)
{
    while (!done)
        pause();
    return NULL;
}

static void *busy(void *unused)
{
    while (!done)
        continue;
    return NULL;
}

static void *mutex(void *unused)
{
    while (!done) {
        pthread_mutex_lock(&turnstile);
        usleep(2000);
        pthread_mutex_unlock(&turnstile);
        usleep(100);
    }
    return NULL;
}

static void *spin(void *unused)
{
    while (!done) {
        pthread_spin_lock(&spinner);
        usleep(2000);
        pthread_spin_unlock(&spinner);
        usleep(100);
    }
    return NULL;
}

static void *pong(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
        continue;
    return NULL;
}

__attribute__((noinline)) static int ping(long times)
{
    for (char byte = 0; times && write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1;)
        times--;
    return times != 0;
}

static void keep_to_one_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
}

int main(int argc, char **argv)
{
    if (argc < 4 || pipe(there) || pipe(back))
        return 1;
    void *(*body)(void *) = !strcmp(argv[1], "secret")  ? idle
                            : !strcmp(argv[1], "idle")  ? idle
                            : !strcmp(argv[1], "busy")  ? busy
                            : !strcmp(argv[1], "mutex") ? mutex
                            : !strcmp(argv[1], "spin")  ? spin
                                                        : pong;
    int count = atoi(argv[2]);
    if (body == busy || (body == pong && count == 1))
        keep_to_one_cpu();
    prctl(PR_SET_DUMPABLE, strcmp(argv[1], "secret") != 0);
    pthread_spin_init(&spinner, PTHREAD_PROCESS_PRIVATE);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 * 1024);
    for (int i = 0; i < (body == pong ? 1 : count); i++) {
        pthread_t thread;
        if (pthread_create(&thread, &small, body, NULL))
            return 1;
        pthread_setname_np(thread, argv[1]);
    }
    if (body == pong)
        return ping(atol(argv[3])) ? 2 : 0;
    usleep(20000);
    puts("ready");
    fflush(stdout);
    usleep((useconds_t)(atof(argv[3]) * 1e6));
    return 0;
}
