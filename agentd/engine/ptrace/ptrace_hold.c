#include "agentd/engine/ptrace/ptrace_hold.h"

#include "agentd/host/procfs.h"
#include "common/clock.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define WATCHDOG_NS (10 * NS_PER_MS)
/* A thread that is on another CPU stops sooner than this one could sleep and wake. */
#define SPIN_NS (25 * NS_PER_US)
#define POLL_US 50

static void on_watchdog(int signal)
{
}

struct error *holder_init(struct holder *holder)
{
    *holder = (struct holder){0};
    /* Without a handler the timer would not repeat, nor break off a wait. */
    sigaction(SIGCONT, &(struct sigaction){.sa_handler = on_watchdog}, NULL);
    struct sigaction child;
    sigaction(SIGCHLD, NULL, &child);
    child.sa_flags |= SA_NOCLDSTOP;
    sigaction(SIGCHLD, &child, NULL);

    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGCONT};
    event._sigev_un._tid = gettid();
    return timer_create(CLOCK_MONOTONIC, &event, &holder->watchdog) == 0
               ? NULL
               : error_advise(error_errno("cannot create a timer"), "raise `ulimit -i`");
}

void holder_deinit(struct holder *holder)
{
    timer_delete(holder->watchdog);
    VEC_DEINIT(&holder->late);
}

static void set_watchdog(struct holder *holder, bool armed)
{
    struct timespec period = {.tv_nsec = armed ? WATCHDOG_NS : 0};
    if (armed != holder->armed)
        timer_settime(holder->watchdog, 0, &(struct itimerspec){period, period}, NULL);
    holder->armed = armed;
}

void holder_prepare(struct holder *holder)
{
    set_watchdog(holder, true);
}

/* A stop is never collected with wait(), which would make the kernel forget its signal. */
static bool has_stopped(struct hold *hold)
{
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, hold->tid, NULL, &info) < 0)
        return false;
    hold->signal = info.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_signo;
    return true;
}

/* A thread that ends while it is traced is hidden from its parent until the tracer reaps it. */
static bool has_gone(struct hold *hold)
{
    char status[512];
    if (!procfs_read(status, sizeof(status), "/proc/%u/status", hold->tid)) {
        if (tgkill((pid_t)hold->pid, (pid_t)hold->tid, 0) == 0 || errno != ESRCH)
            return false;
        bool was_leader = hold->tid == hold->pid;
        hold->tid = hold->pid; /* the id that it has if it called exec */
        return was_leader || has_gone(hold);
    }
    if (procfs_field_number(status, "TracerPid:") != (uint64_t)gettid())
        return true;
    const char *state = procfs_field(status, "State:");
    bool is_session_child =
        hold->tid == hold->pid && procfs_field_number(status, "PPid:") == (uint64_t)getpid();
    return state && *state == 'Z' && !is_session_child &&
           waitpid((pid_t)hold->tid, NULL, WNOHANG | __WALL) > 0;
}

/* Returns when a traced thread has stopped or ended, or at the watchdog's next signal. */
static void await_news(void)
{
    siginfo_t info;
    int result = waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD);
    if (result < 0 && errno != EINTR) /* old kernels refuse those flags */
        usleep(POLL_US);
}

bool holder_is_waiting_on(const struct holder *holder, uint32_t pid)
{
    VEC_FOREACH(late, &holder->late) {
        if (late->pid == pid)
            return true;
    }
    return false;
}

enum hold_state holder_stop(struct holder *holder, struct hold *hold)
{
    holder_prepare(holder);
    if (ptrace(PTRACE_SEIZE, hold->tid, NULL, NULL) < 0)
        return errno == ESRCH ? HOLD_GONE : HOLD_REFUSED;
    ptrace(PTRACE_INTERRUPT, hold->tid, NULL, NULL);
    for (uint64_t start = now_ns(), waits = 0; !has_stopped(hold);) {
        uint64_t waited = now_ns() - start;
        if (waited < SPIN_NS && !hold->displaced)
            continue;
        if (waits++ && has_gone(hold))
            return HOLD_GONE;
        if (waited > WATCHDOG_NS / 2 || (waits > 1 && holder->late.count)) {
            VEC_PUSH(&holder->late, *hold);
            return HOLD_LATE;
        }
        await_news();
    }
    return HOLD_STOPPED;
}

void holder_release(struct holder *holder, const struct hold *hold)
{
    /* It fails if the thread was killed meanwhile, which leaves it to be reaped. */
    if (ptrace(PTRACE_DETACH, hold->tid, NULL, (void *)(uintptr_t)hold->signal) < 0)
        VEC_PUSH(&holder->late, *hold);
}

void holder_wait(struct holder *holder, uint64_t until_ns, hold_fn *each, void *context)
{
    while (holder->late.count) {
        for (size_t i = holder->late.count; i-- > 0;) {
            struct hold hold = holder->late.items[i];
            holder->late.items[i] = holder->late.items[--holder->late.count];
            if (has_stopped(&hold))
                each(context, &hold);
            else if (!has_gone(&hold))
                VEC_PUSH(&holder->late, hold);
        }
        if (holder->late.count && now_ns() >= until_ns)
            return;
        if (holder->late.count)
            await_news();
    }
    set_watchdog(holder, false);
    struct timespec until = {(time_t)(until_ns / NS_PER_S), (long)(until_ns % NS_PER_S)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}
