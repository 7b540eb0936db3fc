/* Usage: hangs SCENE [COUNT]. Sets the scene and prints a line; most scenes never end. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define MOST 4096

pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t *ring;
pthread_cond_t conditions[MOST];
pthread_spinlock_t latch;
static pthread_barrier_t barrier;
static volatile uint64_t flag, sink;
static intptr_t count = 2;

static pthread_t start(void *(*function)(void *), const char *name, intptr_t argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    if (pthread_create(&thread, &attributes, function, (void *)argument))
        abort();
    pthread_setname_np(thread, name);
    return thread;
}

/* Each adds to `sink` after its call, so that the call is no jump. */
APART static void *take_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&barrier);
    sink += (unsigned)pthread_mutex_lock(second);
    return NULL;
}

APART static void *transfer(void *unused)
{
    sink += !take_both(&accounts, &journal);
    return NULL;
}

APART static void *audit(void *unused)
{
    sink += !take_both(&journal, &accounts);
    return NULL;
}

APART static void *audit_for_a_while(void *unused)
{
    pthread_mutex_lock(&journal);
    pthread_barrier_wait(&barrier);
    sink += (unsigned)pthread_mutex_timedlock(&accounts, &(struct timespec){time(NULL) + 999, 0});
    return NULL;
}

APART static void *dine(void *seat)
{
    return take_both(&ring[(intptr_t)seat], &ring[((intptr_t)seat + 1) % count]);
}

APART static void *queue_up(void *unused)
{
    sink += (unsigned)pthread_mutex_lock(&accounts);
    return NULL;
}

APART static void *await_work(void *index)
{
    pthread_mutex_lock(&journal);
    for (;;)
        pthread_cond_wait(&conditions[(intptr_t)index], &journal);
}

APART static void *compute(void *unused)
{
    for (uint64_t value = 1;; sink = value)
        value = value * 6364136223846793005U + 1;
}

APART static void *contend(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&accounts);
        pthread_mutex_lock(&journal);
        usleep(20);
        pthread_mutex_unlock(&accounts);
        pthread_mutex_unlock(&journal);
        pthread_mutex_lock(&journal);
        pthread_mutex_unlock(&journal);
    }
}

APART static void *watch_flag(void *unused)
{
    while (!flag)
        continue;
    return NULL;
}

APART static void *take_latch(void *unused)
{
    sink += (unsigned)pthread_spin_lock(&latch);
    return NULL;
}

APART static void *give_way(void *unused)
{
    for (;;)
        sched_yield();
}

APART static void *read_zeroes(void *unused)
{
    static char buffer[1 << 16];
    for (int fd = open("/dev/zero", O_RDONLY); read(fd, buffer, sizeof(buffer)) > 0;)
        continue;
    return NULL;
}

/* A ptrace stop would end this call. */
APART static void *serve(void *unused)
{
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    abort();
}

APART static void *descend(void *depth)
{
    volatile char locals[1024];
    locals[0] = depth ? !descend((char *)depth - 1) : !pause();
    return locals[0] ? NULL : depth;
}

static void set_ring(int robust)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, robust);
    pthread_mutexattr_settype(&attributes, count > 1 ? PTHREAD_MUTEX_RECURSIVE : 0);
    ring = calloc((size_t)count, sizeof(*ring));
    for (intptr_t i = 0; i < count; i++)
        pthread_mutex_init(&ring[i], &attributes);
    for (intptr_t i = 0; i < count; i++)
        start(dine, "diner", i);
}

static void start_many(void *(*function)(void *), const char *name)
{
    for (intptr_t i = 0; i < count; i++)
        start(function, name, i);
}

int main(int argc, char **argv)
{
#define SCENE(name) (strcmp(argv[1], name) == 0)
    count = argc > 2 ? atoi(argv[2]) : count;
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    pthread_spin_init(&latch, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_lock(&latch);
    pthread_t joined = 0;
    if (SCENE("pair") || SCENE("timed")) {
        start(transfer, "teller", 0);
        joined = start(SCENE("pair") ? audit : audit_for_a_while, "auditor", 0);
    } else if (SCENE("ring") || SCENE("robust")) {
        set_ring(SCENE("robust"));
    } else if (SCENE("join") || SCENE("held") || SCENE("busy-holder")) {
        pthread_mutex_lock(&accounts);
        joined = start(queue_up, "waiter", 0);
        joined = SCENE("join") ? joined : 0;
    } else if (SCENE("abandoned")) {
        pthread_join(start(queue_up, "leaver", 0), NULL);
        start(queue_up, "waiter", 0);
    } else if (SCENE("idle") || SCENE("contend")) {
        start_many(SCENE("idle") ? await_work : contend, "worker");
    } else if (SCENE("deep")) {
        start(descend, "deep", count);
    } else if (SCENE("server")) {
        start(serve, "server", 0);
        start(compute, "runner", 0);
    } else {
        start(SCENE("flag")    ? watch_flag
              : SCENE("latch") ? take_latch
              : SCENE("yield") ? give_way
              : SCENE("read")  ? read_zeroes
                               : compute,
              "runner", 0);
    }
    puts("set");
    fflush(stdout);
    if (SCENE("busy-holder"))
        compute(NULL);
    if (joined)
        pthread_join(joined, NULL);
    return getchar() == EOF;
}
