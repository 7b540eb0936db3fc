/* Usage: scenes SCENE [NUMBER [NUMBER]]. Each scene is a function below. */
#include "api.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long first, second;
static char *self;

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#define BUSY(name)                                                                                 \
    __attribute__((noipa)) void name(double seconds)                                               \
    {                                                                                              \
        for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) {                         \
            for (volatile int i = 0; i < 10000; i++)                                               \
                continue;                                                                          \
        }                                                                                          \
    }

BUSY(parse)
BUSY(slow_path)
BUSY(between)
BUSY(hidden)
BUSY(shown)

/* Each takes 1 ms of CPU and a nap, and one in a hundred takes 100 ms more. */
static void requests(void)
{
    NAME_THREAD("the thread that serves");
    MARK("serving");
    for (long i = 0; i < first; i++) {
        BEGIN("request");
        BEGIN("parse");
        parse(0.001);
        END();
        BEGIN("store");
        usleep(1000);
        END();
        if (i % 100 == 50)
            slow_path(0.1);
        END();
        between(0.001);
    }
}

#define NAP(name)                                                                                  \
    __attribute__((noipa)) int name(useconds_t us)                                                 \
    {                                                                                              \
        return usleep(us) + 1;                                                                     \
    }

NAP(idle)
NAP(fetch)
NAP(retry)

/* All the waits are short, and take turns. With `second`, it pauses while it is idle. */
static void naps(void)
{
    for (long i = 0; i < first; i++) {
        if (second)
            PAUSE();
        idle(2000);
        if (second)
            RESUME();
        BEGIN("request");
        fetch(1000);
        if (i % 100 == 50)
            retry(100000);
        END();
    }
}

static void serve(void)
{
    BEGIN("warm-up");
    END();
    for (char line[80]; puts("ready"), fflush(stdout), fgets(line, sizeof(line), stdin);)
        requests();
}

__attribute__((noipa)) void inside(long turns)
{
    for (volatile long i = 0; i < turns; i++)
        continue;
}

__attribute__((noipa)) void outside(long turns)
{
    for (volatile long i = turns; i > 0; i--)
        continue;
}

static void *many_tasks(void *unused)
{
    for (long i = 0; i < first; i++) {
        BEGIN("tiny");
        inside(second);
        END();
        outside(second);
    }
    return NULL;
}

static void flood(void)
{
    pthread_t other;
    pthread_create(&other, NULL, many_tasks, NULL);
    many_tasks(NULL);
    pthread_join(other, NULL);
}

/* Prints the CPU time of an empty task, in nanoseconds. */
static void cost(void)
{
    double start = cpu_seconds();
    for (long i = 0; i < first; i++) {
        BEGIN("request");
        END();
    }
    printf("%f\n", (cpu_seconds() - start) * 1e9 / (double)first);
}

/* As many rounds as `first`, which together are 0.4 s of each. */
static void pauses(void)
{
    for (long i = 0; i < first; i++) {
        PAUSE();
        BEGIN("hidden");
        hidden(0.4 / (double)first);
        END();
        if (second)
            usleep((useconds_t)second);
        RESUME();
        BEGIN("shown");
        shown(0.4 / (double)first);
        END();
    }
}

static volatile long handled;

static void on_alarm(int number)
{
    BEGIN("handler");
    END();
    handled++;
}

/* Prints the number of tasks that it began. */
static void signals(void)
{
    on_alarm(0);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    many_tasks(NULL);
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", first + handled);
}

static void *one_task(void *unused)
{
    BEGIN("brief thread");
    END();
    return NULL;
}

static void threads(void)
{
    for (long i = 0; i < first; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, one_task, NULL);
        pthread_join(thread, NULL);
    }
}

static void family(void)
{
    BEGIN("parent");
    for (int i = 0; i < 10; i++) {
        if (fork() == 0) {
            END();
            BEGIN("child");
            END();
            execl(self, self, "threads", "3", (char *)NULL);
        }
    }
    while (wait(NULL) > 0)
        continue;
    END();
    BEGIN("never ended");
    shown(0.1);
}

static void limits(void)
{
    END();
    for (int i = 0; i < 100; i++)
        BEGIN("deep");
    for (int i = 0; i < 100; i++)
        END();
    BEGIN("=\033[31m,\"odd\"");
    END();
    for (int i = 0; i < 6000; i++) {
        char name[300];
        snprintf(name, sizeof(name), "%-200d|", i);
        BEGIN_DYNAMIC(name);
        END();
    }
}

#ifdef ITT
static void *draw(void *unused)
{
    shown(0.05);
    __itt_frame_end_v3(domain, NULL);
    return NULL;
}

static void itt(void)
{
    for (int i = 0; i < 4; i++) {
        pthread_t thread;
        __itt_frame_begin_v3(domain, NULL);
        parse(0.05);
        pthread_create(&thread, NULL, draw, NULL);
        pthread_join(thread, NULL);
        between(0.02);
    }
    __itt_event lasting = __itt_event_create("lasting!", 7), point = __itt_event_create("point", 5);
    for (int i = 0; i < 5; i++) {
        __itt_event_start(lasting);
        __itt_event_start(point);
        usleep(2000);
        __itt_event_end(lasting);
    }
    __itt_id one = __itt_id_make(&first, 1), two = __itt_id_make(&first, 2);
    __itt_task_begin_overlapped(domain, one, __itt_null, __itt_string_handle_create("one"));
    __itt_task_begin_overlapped(domain, two, __itt_null, __itt_string_handle_create("two"));
    __itt_task_end_overlapped(domain, one);
    usleep(20000);
    __itt_task_end_overlapped(domain, two);

    __itt_domain *off = __itt_domain_create("off");
    off->flags = 0;
    __itt_task_begin(off, __itt_null, __itt_null, __itt_string_handle_create("disabled"));
    __itt_task_end(off);
    __itt_counter counter = __itt_counter_create("ignored", "test");
    __itt_counter_inc(counter);
    __itt_sync_create(&first, "mutex", "ignored", 0);
}
#else
/* A program with a wild pointer: noise, small numbers and all ones, all over the shared memory. */
static void scribble(void)
{
    many_tasks(NULL);
    struct sonde_area *area = sonde_connect();
    for (int round = 0; round < 40; round++) {
        uint32_t *places[] = {(uint32_t *)&area->head.claims, (uint32_t *)area->orders,
                              (uint32_t *)area->names};
        for (int i = 0; i < 30000; i++) {
            size_t at = (size_t)random() % 16;
            struct sonde_slot *slot = &area->slots[at];
            uint32_t values[] = {(uint32_t)random() * 2, (uint32_t)random() % 9000, 0, UINT32_MAX};
            uint32_t value = values[random() % 4];
            area->owners[at] = at % 2 ? (uint32_t)getpid() : value;
            ((uint32_t *)slot)[(size_t)random() % (i % 4 ? sizeof(*slot) / 4 : 16)] = value;
            places[i % 3][random() % (i % 3 ? 4096 : 6)] = value;
        }
        sonde_ring(area);
        shown(0.01);
    }
}
#endif

#define SCENE(name)                                                                                \
    if (strcmp(argv[1], #name) == 0)                                                               \
    return name(), 0

int main(int argc, char **argv)
{
    self = argv[0];
    first = argc > 2 ? atol(argv[2]) : 0;
    second = argc > 3 ? atol(argv[3]) : 0;
    START();
    SCENE(requests);
    SCENE(naps);
    SCENE(serve);
    SCENE(flood);
    SCENE(cost);
    SCENE(pauses);
    SCENE(signals);
    SCENE(threads);
    SCENE(family);
    SCENE(limits);
#ifdef ITT
    SCENE(itt);
#else
    SCENE(scribble);
#endif
    return 2;
}
