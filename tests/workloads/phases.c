/* Two phases of 0.3 s of CPU: a recursion in the main thread, then a thread named "second". */
#include <pthread.h>
#include <sys/prctl.h>
#include <time.h>

#define KEEP __attribute__((noipa))

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void count(void)
{
    for (int i = 0; i < 1000000; i++)
        sink++;
}

KEEP static void spin(void)
{
    struct timespec used = {0};
    while (!used.tv_sec && used.tv_nsec < 300000000) {
        count();
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

KEEP static void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        spin();
    sink++;
}

KEEP static void *second_phase(void *unused)
{
    prctl(PR_SET_NAME, "second");
    spin();
    return unused;
}

KEEP void never_called(void)
{
    sink = 0;
}

int main(void)
{
    recurse(5);
    pthread_t thread;
    return pthread_create(&thread, NULL, second_phase, NULL) || pthread_join(thread, NULL);
}
