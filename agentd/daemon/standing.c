#include "agentd/daemon/standing.h"

#include "agentd/host/scope.h"
#include "agentd/session/places.h"
#include "agentd/session/session.h"
#include "common/clock.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define LOOK_EVERY_NS NS_PER_S
/* Looking for a name reads all of /proc, so on a crowded machine it is done less often. */
#define LOOKING_ONE_IN 1000
#define SLOWEST_LOOK_NS (10 * NS_PER_S)
#define FIRST_DELAY_NS NS_PER_S
#define LONGEST_DELAY_NS (60 * NS_PER_S)
#define FINISH_DEADLINE_NS (20 * NS_PER_S)
#define STATUS_DISMISSED 3

#define SAY(standing, format, ...)                                                                 \
    (void)fprintf(stderr, "%s: " format "\n", (standing)->start->session, ##__VA_ARGS__)

struct standing standing_new(const Pb__Start *start)
{
    return (struct standing){.start = start, .cgroup = -1};
}

static bool find_subject(struct standing *standing)
{
    struct scope scope;
    struct error *error = scope_resolve(standing->start, &scope);
    bool found = !error;
    if (scope.cgroup)
        standing->cgroup = open(scope.cgroup, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (error && !standing->waiting)
        SAY(standing, "waiting: %s", error->message);
    standing->waiting = !found;
    error_destroy(error);
    VEC_DEINIT(&scope.pids);
    free(scope.cgroup);
    return found;
}

static int record(const struct standing *standing, pid_t daemon)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != daemon)
        return EXIT_FAILURE;
    bool dismissed = false;
    struct error *error = session_stand(standing->start, places_standing_path(), &dismissed);
    int status = dismissed ? STATUS_DISMISSED : error ? EXIT_FAILURE : EXIT_SUCCESS;
    if (error)
        SAY(standing, "%s", error->message);
    error_destroy(error);
    return status;
}

/* A recording that has lasted is forgiven its earlier failures. */
static void back_off(struct standing *standing, const char *what)
{
    uint64_t now = now_ns();
    uint64_t doubled = now - standing->started_ns < LONGEST_DELAY_NS ? 2 * standing->delay_ns : 0;
    standing->delay_ns = MIN(MAX(doubled, FIRST_DELAY_NS), LONGEST_DELAY_NS);
    standing->due_ns = now + standing->delay_ns;
    SAY(standing, "%s; starting again in %u s", what, (unsigned)(standing->delay_ns / NS_PER_S));
}

static void start(struct standing *standing, int lock)
{
    uint64_t before_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (!find_subject(standing)) {
        uint64_t rest_ns = (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns) * LOOKING_ONE_IN;
        standing->due_ns = now_ns() + MIN(MAX(rest_ns, LOOK_EVERY_NS), SLOWEST_LOOK_NS);
        return;
    }
    standing->started_ns = now_ns();
    pid_t daemon = getpid(), child = fork();
    if (child == 0) {
        close(lock);
        _exit(record(standing, daemon));
    }
    if (child < 0) {
        close_fd(&standing->cgroup);
        back_off(standing, "cannot start a process");
        return;
    }
    standing->pid = child;
    standing->due_ns = standing->cgroup < 0 ? STANDING_NEVER : now_ns() + LOOK_EVERY_NS;
    SAY(standing, "started as process %d", child);
}

void standing_attend(struct standing *standing, int lock)
{
    if (!standing->pid) {
        start(standing, lock);
    } else if (standing->ending) {
        SAY(standing, "it does not finish, and is killed");
        kill(standing->pid, SIGKILL);
        standing->due_ns = STANDING_NEVER;
    } else if (faccessat(standing->cgroup, "cgroup.procs", F_OK, 0) < 0) {
        /* A service that restarts gets a new cgroup at the same path, which the events miss. */
        SAY(standing, "its cgroup is gone");
        standing_end(standing);
    } else {
        standing->due_ns = now_ns() + LOOK_EVERY_NS;
    }
}

void standing_reap(struct standing *standing, int status, bool restarts)
{
    close_fd(&standing->cgroup);
    standing->pid = 0;
    standing->ending = false;
    standing->due_ns = STANDING_NEVER;
    AUTO_FREE char *what = WIFSIGNALED(status) ? xasprintf("died of signal %d", WTERMSIG(status))
                                               : xstrdup(status ? "failed" : "finished");
    if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_DISMISSED) {
        SAY(standing, "stopped by request, until the daemon is restarted");
    } else if (status && restarts) {
        back_off(standing, what);
    } else {
        SAY(standing, "%s", what);
        standing->delay_ns = 0;
        if (restarts)
            standing->due_ns = standing->started_ns + FIRST_DELAY_NS;
    }
}

void standing_end(struct standing *standing)
{
    if (standing->ending)
        return;
    standing->due_ns = standing->pid ? now_ns() + FINISH_DEADLINE_NS : STANDING_NEVER;
    if (!standing->pid)
        return;
    standing->ending = true;
    kill(standing->pid, SIGTERM);
}
