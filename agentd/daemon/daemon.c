#include "agentd/daemon/daemon.h"

#include "agentd/daemon/config.h"
#include "agentd/daemon/standing.h"
#include "agentd/session/control.h"
#include "agentd/session/places.h"
#include "common/clock.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>

#define STATUS_ERROR 2
#define LONGEST_SLEEP_NS (3600 * NS_PER_S)

struct daemon {
    VEC(struct standing) recordings;
    int lock;
    bool ending;
};

static void reap(struct daemon *daemon)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        VEC_FOREACH(standing, &daemon->recordings) {
            if (standing->pid == pid)
                standing_reap(standing, status, !daemon->ending);
        }
    }
}

/* Returns how long nothing is due. */
static uint64_t attend(struct daemon *daemon, bool *any_running)
{
    uint64_t due_ns = STANDING_NEVER;
    *any_running = false;
    VEC_FOREACH(standing, &daemon->recordings) {
        if (daemon->ending)
            standing_end(standing);
        if (standing->due_ns <= now_ns())
            standing_attend(standing, daemon->lock);
        due_ns = MIN(due_ns, standing->due_ns);
        *any_running |= standing->pid != 0;
    }
    uint64_t now = now_ns();
    return MIN(due_ns - MIN(due_ns, now), LONGEST_SLEEP_NS);
}

/* With no event loop, a child inherits no handler and no descriptor of one. */
static void supervise(struct daemon *daemon)
{
    static const int numbers[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (signal(numbers[i], SIG_DFL) == SIG_IGN && numbers[i] == SIGHUP)
            (void)signal(SIGHUP, SIG_IGN); /* as under nohup */
        else
            sigaddset(&signals, numbers[i]);
    }
    (void)signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    for (bool any_running;;) {
        uint64_t ns = attend(daemon, &any_running);
        if (daemon->ending && !any_running)
            return;
        struct timespec rest = {(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
        int number = sigtimedwait(&signals, NULL, &rest);
        daemon->ending |= number > 0 && number != SIGCHLD;
        reap(daemon);
    }
}

static struct error *run(const start_list *starts)
{
    const char *path = places_standing_path();
    AUTO_CLOSE int directory = -1;
    TRY(places_make_standing(path, &directory));
    AUTO_CLOSE int lock = openat(directory, "daemon.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0)
        return error_errno("cannot write in %s", path);
    if (flock(lock, LOCK_EX | LOCK_NB) < 0)
        return error_new("another daemon keeps its sessions in %s; stop that one first", path);
    struct daemon daemon = {.lock = lock};
    VEC_FOREACH(start, starts)
        VEC_PUSH(&daemon.recordings, standing_new(start));
    supervise(&daemon);
    VEC_DEINIT(&daemon.recordings);
    return NULL;
}

static void describe(const Pb__Start *start)
{
    AUTO_FREE char *subject = control_subject(start);
    printf("%s: %s, the last %g s", start->session, subject, (double)start->keep_us / 1e6);
    if (start->frequency)
        printf(", %u Hz", start->frequency);
    if (start->max_size)
        printf(", at most %llu KiB", (unsigned long long)(start->max_size / KIB));
    if (start->n_triggers)
        printf(", %zu trigger%s", start->n_triggers, start->n_triggers == 1 ? "" : "s");
    puts(start->no_waits ? ", no waits" : "");
}

static struct error *obey(char **words)
{
    const char *path = DAEMON_CONFIG;
    bool checks = false;
    for (; *words; words++) {
        if (strcmp(*words, "--check") == 0)
            checks = true;
        else if (strcmp(*words, "--config") == 0 && words[1])
            path = *++words;
        else if (strncmp(*words, "--config=", strlen("--config=")) == 0)
            path = strchr(*words, '=') + 1;
        else
            return error_new("'%s' is unknown or lacks its value; see `sonde-agentd --help`",
                             *words);
    }
    static start_list starts;
    TRY(config_read(path, &starts));
    if (!checks)
        return run(&starts);
    VEC_FOREACH(start, &starts)
        describe(start);
    return NULL;
}

int daemon_main(char **words)
{
    struct error *error = obey(words);
    if (!error)
        return EXIT_SUCCESS;
    (void)fprintf(stderr, "sonde-agentd: %s\n", error->message);
    error_destroy(error);
    return STATUS_ERROR;
}
