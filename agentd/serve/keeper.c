#include "agentd/serve/keeper.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#define PATIENCE_NS (60 * NS_PER_S)
#define HEARTBEAT_MS 1000
#define DISMISSAL 0   /* any other byte on the lifeline is an output to close */
#define LAST_READS 32 /* of PIECE: all that a pipe can hold */
#define PIECE (32 * KIB)

/* The outputs have their own numbers. */
enum {
    FD_LIFELINE = 0,
    FD_LISTENER = 3,
    FD_INHERITED,
    FD_CHILD = FD_INHERITED,
    FD_CLIENT,
    FD_COUNT
};

struct report {
    int raw;
    struct rusage usage;
};

struct watch {
    int fds[FD_COUNT];
    pid_t session, command; /* the command's is 0 once it has been reaped */
    struct report report;
    const volatile bool *started;
    uint64_t deadline_ns;
    struct wire_reader reader;
    struct evbuffer *input;
};

/* Abstract, since the disk may be the very thing that failed. */
static struct sockaddr_un address_of(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "sonde-keeper-%s", name);
    return address;
}

static bool is_own(int connection)
{
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) ==
               0 &&
           peer.uid == geteuid();
}

static void lose_client(struct watch *watch)
{
    close_fd(&watch->fds[FD_CLIENT]);
    watch->deadline_ns = now_ns() + PATIENCE_NS;
}

static void tell(struct watch *watch, const Pb__Message *message)
{
    struct evbuffer *output = evbuffer_new();
    size_t size = wire_put(output, message);
    if (!write_all(watch->fds[FD_CLIENT], evbuffer_pullup(output, -1), size))
        lose_client(watch);
    evbuffer_free(output);
}

static bool pass_output(struct watch *watch, uint32_t channel)
{
    uint8_t bytes[PIECE];
    ssize_t got = read(watch->fds[channel], bytes, sizeof(bytes));
    if (got == 0)
        close_fd(&watch->fds[channel]);
    if (got <= 0)
        return false;
    Pb__Data data = PB__DATA__INIT;
    data.channel = channel;
    data.bytes = (ProtobufCBinaryData){(size_t)got, bytes};
    tell(watch, MESSAGE(DATA, .data = &data));
    return true;
}

static _Noreturn void conclude(struct watch *watch)
{
    for (uint32_t channel = STDOUT_FILENO; channel <= STDERR_FILENO; channel++) {
        for (int i = 0; i < LAST_READS && pass_output(watch, channel); i++)
            continue;
    }
    Pb__Exit exit = PB__EXIT__INIT;
    exit.status = shell_status(watch->report.raw);
    if (*watch->started)
        tell(watch, MESSAGE(EXIT, .exit = &exit));
    _exit(0);
}

static void close_output(struct watch *watch, uint32_t channel)
{
    if (channel == STDOUT_FILENO || channel == STDERR_FILENO)
        close_fd(&watch->fds[channel]);
}

static void hear_session(struct watch *watch)
{
    uint8_t order;
    ssize_t got = read(watch->fds[FD_LIFELINE], &order, 1);
    if (got < 0 && errno == ECONNRESET) /* it comes ahead of the last orders */
        return;
    if (got == 1) {
        if (order == DISMISSAL)
            _exit(0);
        close_output(watch, order);
        return;
    }
    close_fd(&watch->fds[FD_LIFELINE]);
    watch->deadline_ns = now_ns() + PATIENCE_NS;
}

static void hear_client(struct watch *watch)
{
    if (evbuffer_read(watch->input, watch->fds[FD_CLIENT], -1) <= 0)
        lose_client(watch);
    for (const Pb__Message *message = NULL;; message = NULL) {
        error_destroy(wire_take(&watch->reader, watch->input, &message));
        if (!message)
            return;
        if (message->kind_case == PB__MESSAGE__KIND_SIGNAL && watch->command)
            kill(-watch->command, (int)message->signal);
        if (message->kind_case == PB__MESSAGE__KIND_CREDIT)
            close_output(watch, message->credit->channel);
    }
}

static void admit(struct watch *watch)
{
    AUTO_CLOSE int connection = accept4(watch->fds[FD_LISTENER], NULL, NULL, SOCK_CLOEXEC);
    if (!is_own(connection) || watch->fds[FD_CLIENT] >= 0)
        return;
    watch->fds[FD_CLIENT] = take_fd(&connection);
    /* The client has given up on it, and it could still be reading the output or tracing. */
    if (getppid() == watch->session)
        kill(watch->session, SIGKILL);
}

static void reap(struct watch *watch)
{
    (void)!read(watch->fds[FD_CHILD], &(struct signalfd_siginfo){0},
                sizeof(struct signalfd_siginfo));
    struct report *report = &watch->report;
    if (!watch->command || wait4(watch->command, &report->raw, WNOHANG, &report->usage) <= 0)
        return;
    watch->command = 0;
    (void)!write(watch->fds[FD_LIFELINE], report, sizeof(*report));
    if (getppid() == watch->session)
        kill(watch->session, SIGCHLD);
}

static void take_turn(struct watch *watch)
{
    bool joined = watch->fds[FD_CLIENT] >= 0, orphaned = watch->fds[FD_LIFELINE] < 0;
    struct pollfd polled[FD_COUNT];
    for (int i = 0; i < FD_COUNT; i++) {
        bool is_output = i == STDOUT_FILENO || i == STDERR_FILENO;
        polled[i] = (struct pollfd){is_output && !joined ? -1 : watch->fds[i], POLLIN, 0};
    }
    if (poll(polled, FD_COUNT, joined || orphaned ? HEARTBEAT_MS : -1) == 0 && joined)
        tell(watch, MESSAGE(DRAINED, .drained = false));
    for (uint32_t channel = STDOUT_FILENO; channel <= STDERR_FILENO; channel++) {
        if (polled[channel].revents)
            pass_output(watch, channel);
    }
    if (polled[FD_LIFELINE].revents)
        hear_session(watch);
    if (polled[FD_CLIENT].revents)
        hear_client(watch);
    if (polled[FD_LISTENER].revents)
        admit(watch);
    if (polled[FD_CHILD].revents)
        reap(watch);
}

/* Whatever else it held would keep the link, or the command's input, from ending. */
static void keep_only(int fds[static FD_INHERITED])
{
    for (int i = 0; i < FD_INHERITED; i++)
        fds[i] = fcntl(fds[i], F_DUPFD, FD_INHERITED);
    for (int i = 0; i < FD_INHERITED; i++) {
        close(i);
        fds[i] = dup2(fds[i], i);
    }
    closefrom(FD_INHERITED);
}

static _Noreturn void keep(struct watch *watch)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    setsid();
    prctl(PR_SET_NAME, "sonde-keeper");
    keep_only(watch->fds);
    watch->fds[FD_CHILD] = signalfd(-1, &signals, SFD_NONBLOCK);
    watch->fds[FD_CLIENT] = -1;
    watch->input = evbuffer_new();
    watch->reader.greeted = true;
    (void)!write(watch->fds[FD_LIFELINE], &watch->command, sizeof(watch->command));
    for (reap(watch);; take_turn(watch)) {
        bool joined = watch->fds[FD_CLIENT] >= 0;
        if (!watch->command && (joined || !*watch->started))
            conclude(watch);
        if (joined || watch->fds[FD_LIFELINE] >= 0 || now_ns() < watch->deadline_ns)
            continue;
        if (watch->command)
            kill(-watch->command, SIGHUP);
        _exit(0);
    }
}

pid_t keeper_fork(struct keeper *keeper, const char *name, const int outputs[static 3])
{
    struct sockaddr_un address = address_of(name);
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool *started = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    if (started == MAP_FAILED || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, 4) < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    struct watch watch = {.fds = {ends[1], outputs[1], outputs[2], listener},
                          .session = getpid(),
                          .started = started};
    *keeper = (struct keeper){fork(), ends[0], started};
    if (keeper->pid == 0) {
        (void)signal(SIGCHLD, SIG_DFL);
        close(ends[0]);
        watch.command = fork();
        if (watch.command == 0)
            return 0;
        if (watch.command < 0)
            _exit(1);
        keep(&watch);
    }
    close(ends[1]);
    pid_t command = -1;
    errno = EAGAIN;
    (void)!TEMP_FAILURE_RETRY(read(ends[0], &command, sizeof(command)));
    return command;
}

void keeper_note_start(const struct keeper *keeper)
{
    if (keeper->started)
        *keeper->started = true;
}

bool keeper_reap(const struct keeper *keeper, int *raw, struct rusage *usage)
{
    struct report report = {.raw = SIGHUP}; /* what a command gets when its keeper dies */
    if (recv(keeper->lifeline, &report, sizeof(report), MSG_DONTWAIT) < 0 && errno == EAGAIN)
        return false;
    *raw = report.raw;
    *usage = report.usage;
    return true;
}

static void order(const struct keeper *keeper, uint8_t byte)
{
    if (keeper->pid > 0)
        send(keeper->lifeline, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void keeper_close_output(const struct keeper *keeper, uint32_t channel)
{
    if (channel == STDOUT_FILENO || channel == STDERR_FILENO)
        order(keeper, (uint8_t)channel);
}

void keeper_dismiss(const struct keeper *keeper)
{
    order(keeper, DISMISSAL);
}

struct error *keeper_connect(const char *name, int *connection)
{
    struct sockaddr_un address = address_of(name);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || !is_own(fd))
        return error_new("the process that kept it is gone");
    *connection = take_fd(&fd);
    return NULL;
}
