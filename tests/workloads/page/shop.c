/* Something of all that the HTML report shows: phases, threads, recursion, waits, tasks, marks, and
 * names that look like markup. An argument multiplies the work in `price`. */
#include "../../../agentd/collector/sonde.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define MARKUP "</script><img src=x onerror=alert(1)><!--"

static volatile unsigned long sink;
static int dearness = 1;

static inline __attribute__((always_inline)) void count(int until)
{
    for (int i = 0; i < until; i++)
        sink++; /* </script><img src=x onerror=alert(2)> */
}

/* Uses that many milliseconds of CPU time, in the function that it stands in. */
#define SPIN(milliseconds)                                                                         \
    for (long until = used_us() + 1000 * (milliseconds); used_us() < until;)                       \
    count(200000)

KEEP static long used_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

KEEP static void price(void)
{
    SPIN(6 * dearness);
}

KEEP static void search(int depth)
{
    if (depth)
        search(depth - 1);
    else
        price();
    sink++;
}

KEEP static void odd(void) __asm__("\"</script><img onerror=alert(3)>\"");
KEEP static void odd(void)
{
    SPIN(3);
}

KEEP static void *deliver(void *unused)
{
    sonde_name_thread(MARKUP);
    for (int i = 0; i < 30; i++) {
        sonde_task_begin(MARKUP);
        odd();
        usleep(7000);
        sonde_task_end();
    }
    return unused;
}

int main(int argc, char **argv)
{
    dearness = argc > 1 ? atoi(argv[1]) : 1;
    for (int i = 0; i < 50; i++) {
        sonde_task_begin("order");
        search(3);
        usleep(2000);
        sonde_task_end();
    }
    sonde_mark(MARKUP);
    pthread_t thread;
    return pthread_create(&thread, NULL, deliver, NULL) || pthread_join(thread, NULL);
}
