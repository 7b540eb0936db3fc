#include "agentd/serve/launch.h"

#include "agentd/host/limits.h"
#include "agentd/host/login.h"
#include "agentd/runtime/jit/switches.h"
#include "common/clock.h"
#include "common/io.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define STDIO_COUNT 3
#define HOLD_US 100

struct verdict {
    int code;
    bool in_login, in_exec; /* else in chdir */
};

/* The command's ends of its standard streams. */
struct ends {
    int stdio[STDIO_COUNT];
    int terminal;
    int ours[STDIO_COUNT]; /* the other ends of those that are pipes; the channels own them */
};

static void ends_close(struct ends *ends)
{
    for (size_t i = 0; i < STDIO_COUNT; i++)
        close_fd(&ends->stdio[i]);
    close_fd(&ends->terminal);
}

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, STDIO_COUNT);
}

void launch_resize(const struct launch *launch, const Pb__TerminalSize *size)
{
    if (launch->terminal >= 0 && size)
        ioctl(launch->terminal, TIOCSWINSZ,
              &(struct winsize){(unsigned short)size->rows, (unsigned short)size->columns, 0, 0});
}

static struct error *open_terminal(struct launch *launch, const Pb__Launch *request,
                                   struct channels *channels, struct ends *ends)
{
    if (openpty(&launch->terminal, &ends->terminal, NULL, NULL, NULL) < 0)
        return error_advise(error_errno("cannot open a terminal for the command"),
                            "redirect Sonde's input and output to run it without one");
    fcntl(launch->terminal, F_SETFD, FD_CLOEXEC);
    fcntl(launch->terminal, F_SETFL, O_NONBLOCK);
    fcntl(ends->terminal, F_SETFD, FD_CLOEXEC);
    struct termios modes;
    if (tcgetattr(ends->terminal, &modes) == 0) {
        modes.c_oflag &= ~(tcflag_t)ONLCR; /* the client's terminal does that */
        modes.c_iflag |= IUTF8;
        tcsetattr(ends->terminal, TCSANOW, &modes);
    }
    launch_resize(launch, request->terminal);
    channels_send_from(channels, CHANNEL_TERMINAL, duplicate(launch->terminal));
    channels_receive_to(channels, CHANNEL_TERMINAL, duplicate(launch->terminal));
    return NULL;
}

static struct error *open_pipe(unsigned channel, struct channels *channels, struct ends *ends)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) < 0)
        return error_errno("cannot create a pipe");
    bool input = channel == STDIN_FILENO;
    ends->stdio[channel] = fds[!input];
    ends->ours[channel] = fds[input];
    fcntl(fds[input], F_SETFL, O_NONBLOCK);
    (input ? channels_receive_to : channels_send_from)(channels, channel, fds[input]);
    return NULL;
}

static struct error *open_streams(struct launch *launch, const Pb__Launch *request,
                                  struct channels *channels, struct ends *ends)
{
    for (unsigned i = 0; i < STDIO_COUNT; i++) {
        switch (request->stdio[i]) {
        case PB__STDIO__STDIO_TERMINAL:
            if (ends->terminal < 0)
                TRY(open_terminal(launch, request, channels, ends));
            ends->stdio[i] = duplicate(ends->terminal);
            break;
        case PB__STDIO__STDIO_AS_STDOUT:
            ends->stdio[i] = duplicate(ends->stdio[STDOUT_FILENO]);
            break;
        case PB__STDIO__STDIO_INHERITED:
            ends->stdio[i] = duplicate(SHARED_STDIO_FD + (int)i);
            break;
        default:
            TRY(open_pipe(i, channels, ends));
        }
        if (ends->stdio[i] < 0)
            return error_errno("cannot set up the command's descriptor %u", i);
    }
    return NULL;
}

static void become_user(const struct login *login, int verdict_fd)
{
    /* Or the command could not open its own /dev/stdout. */
    for (int i = 0; i < STDIO_COUNT; i++)
        (void)!fchown(i, login->user, (gid_t)-1);
    if (login_become(login))
        return;
    (void)!write(verdict_fd, &(struct verdict){errno, true, false}, sizeof(struct verdict));
    _exit(1);
}

static _Noreturn void become_command(const Pb__Launch *request, const struct ends *ends,
                                     const struct rlimit *files, const struct login *login,
                                     const struct launch *launch, pid_t session, int gate,
                                     int verdict_fd)
{
    /* The agent's handlers must not run here, nor its ignoring of SIGPIPE be passed on. */
    static const int handled[] = {SIGPIPE, SIGCHLD, SIGTERM, SIGHUP, SIGINT};
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        (void)signal(handled[i], SIG_DFL);
    setsid();
    if (ends->terminal >= 0)
        ioctl(ends->terminal, TIOCSCTTY, 0);
    for (int i = 0; i < STDIO_COUNT; i++)
        dup2(ends->stdio[i], i);
    limit_set(RLIMIT_NOFILE, *files);
    if (login->environment.count)
        become_user(login, verdict_fd);
    prctl(PR_SET_PDEATHSIG, SIGHUP);

    char **arguments = xcalloc(request->n_arguments + 1, sizeof(char *));
    for (size_t i = 0; i < request->n_arguments; i++)
        arguments[i] = bytes_to_string(request->arguments[i]);
    const char *directory = bytes_to_string(request->directory);
    struct verdict verdict = {.in_exec = !*directory || chdir(directory) == 0};
    verdict.code = errno;
    if (*directory && verdict.in_exec)
        setenv("PWD", getcwd(NULL, 0) ?: directory, 1);
    for (size_t i = 0; i < request->n_environment; i++)
        putenv(bytes_to_string(request->environment[i]));
    if (launch->sweeper.pid)
        switches_set(arguments, session);

    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1 && verdict.in_exec) {
        keeper_note_start(&launch->keeper);
        execvp(arguments[0], arguments);
        verdict.code = errno;
    }
    (void)!write(verdict_fd, &verdict, sizeof(verdict));
    _exit(1);
}

struct error *launch_prepare(struct launch *launch, const Pb__Launch *request,
                             struct channels *channels, const struct rlimit *files, pid_t login_pid,
                             bool lists_code)
{
    *launch = (struct launch){.gate = -1, .verdict = -1, .terminal = -1};
    if (!request->n_arguments || request->n_stdio != STDIO_COUNT)
        return error_new("the client sent no command to run");
    AUTO(login_deinit) struct login login = {.directory = -1};
    if (login_pid)
        TRY(login_read(login_pid, &login));
    if (lists_code)
        sweeper_start(&launch->sweeper, login_pid);
    AUTO(ends_close) struct ends ends = {{-1, -1, -1}, -1, {-1, -1, -1}};
    TRY(open_streams(launch, request, channels, &ends));
    int gate[2], verdict[2];
    if (pipe2(gate, O_CLOEXEC) < 0 || pipe2(verdict, O_CLOEXEC) < 0)
        return error_errno("cannot create a pipe");
    pid_t session = getpid();
    pid_t pid =
        *request->keeper ? keeper_fork(&launch->keeper, request->keeper, ends.ours) : fork();
    if (pid < 0)
        return error_errno("cannot start a process");
    if (pid == 0) {
        close(gate[1]);
        become_command(request, &ends, files, &login, launch, session, gate[0], verdict[1]);
    }
    close(gate[0]);
    close(verdict[1]);
    launch->pid = pid;
    launch->gate = gate[1];
    launch->verdict = verdict[0];
    return NULL;
}

struct error *launch_release(struct launch *launch, const Pb__Launch *request, uint32_t *status)
{
    (void)!write(launch->gate, "", 1);
    close_fd(&launch->gate);
    struct verdict verdict;
    ssize_t got = TEMP_FAILURE_RETRY(read(launch->verdict, &verdict, sizeof(verdict)));
    close_fd(&launch->verdict);
    if (got != sizeof(verdict))
        return NULL;

    keeper_dismiss(&launch->keeper);
    AUTO_FREE char *name =
        bytes_to_string(verdict.in_exec ? request->arguments[0] : request->directory);
    errno = verdict.code;
    if (verdict.in_login)
        return error_advise(error_errno("cannot become the login user again"),
                            "launch the command without --sudo");
    if (!verdict.in_exec)
        return error_advise(error_errno("cannot enter %s on the target", name), "check --cwd");
    bool absent = verdict.code == ENOENT || verdict.code == ENOTDIR;
    *status = absent ? 127 : 126;
    return error_advise(error_errno("cannot run %s on the target", name), "%s",
                        absent ? "check its path there, or give --cwd"
                               : "check that it is a program that this user may run");
}

void launch_signal(const struct launch *launch, int signal)
{
    if (launch->pid <= 0)
        return;
    pid_t foreground = signal == SIGINT ? tcgetpgrp(launch->terminal) : 0;
    kill(-(foreground > 1 ? foreground : launch->pid), signal);
}

/*
 * The engine may have adopted the command's orphans, which are reaped here. It may also be holding
 * a thread, whose stop is reported here too and must be left for the engine to end.
 */
static bool has_exited(pid_t command)
{
    for (;;) {
        siginfo_t child = {0};
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) < 0 || !child.si_pid)
            return false;
        if (child.si_code == CLD_TRAPPED)
            usleep(HOLD_US);
        else if (child.si_pid == command)
            return true;
        else
            waitpid(child.si_pid, NULL, WNOHANG);
    }
}

bool launch_reap(struct launch *launch, uint32_t *status, uint64_t *cpu_ns)
{
    int raw;
    struct rusage usage;
    if (launch->pid <= 0)
        return false;
    if (launch->keeper.pid) {
        has_exited(launch->keeper.pid); /* for the orphans */
        if (!keeper_reap(&launch->keeper, &raw, &usage))
            return false;
    } else if (!has_exited(launch->pid) || wait4(launch->pid, &raw, WNOHANG, &usage) <= 0) {
        return false;
    }
    launch->pid = 0;
    *status = shell_status(raw);
    *cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
    return true;
}
