#include "agentd/host/punctual.h"

#include "common/clock.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHORTEST_SLICE_NS (100 * NS_PER_US)

void punctual_ask(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {sizeof(attributes), .nice = getpriority(PRIO_PROCESS, 0),
                    .runtime_ns = SHORTEST_SLICE_NS};
    if (sched_getscheduler(0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    prctl(PR_SET_TIMERSLACK, 1);
}

bool punctual_insist(pthread_t thread)
{
    return pthread_setschedparam(thread, SCHED_FIFO, &(struct sched_param){1}) == 0;
}

bool punctual_insists(uint32_t tid)
{
    int policy = sched_getscheduler((pid_t)tid) & ~SCHED_RESET_ON_FORK;
    return policy != SCHED_OTHER && policy != SCHED_BATCH && policy != SCHED_IDLE;
}
