#include "agentd/session/relay.h"

#include "agentd/session/session.h"
#include "common/base.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct lane {
    int from, to;
    size_t start, end;
    char bytes[64 * KIB];
};

static struct pollfd lane_wants(const struct lane *lane)
{
    bool empty = lane->start == lane->end;
    return (struct pollfd){empty ? lane->from : lane->to, empty ? POLLIN : POLLOUT, 0};
}

/* False at the end of the input, or when the output is broken. */
static bool lane_move(struct lane *lane)
{
    if (lane->start == lane->end) {
        ssize_t got = read(lane->from, lane->bytes, sizeof(lane->bytes));
        if (got <= 0)
            return got < 0 && (errno == EAGAIN || errno == EINTR);
        lane->start = 0;
        lane->end = (size_t)got;
    }
    ssize_t wrote = write(lane->to, lane->bytes + lane->start, lane->end - lane->start);
    if (wrote < 0)
        return errno == EAGAIN || errno == EINTR;
    lane->start += (size_t)wrote;
    return true;
}

static void copy_both_ways(int socket)
{
    static struct lane up, down;
    up.from = down.to = socket;
    up.to = STDOUT_FILENO;
    down.from = STDIN_FILENO;
    fcntl(socket, F_SETFL, O_NONBLOCK);
    fcntl(STDOUT_FILENO, F_SETFL, fcntl(STDOUT_FILENO, F_GETFL) | O_NONBLOCK);
    for (;;) {
        struct pollfd fds[] = {lane_wants(&up), lane_wants(&down)};
        poll(fds, COUNT_OF(fds), -1);
        if (fds[0].revents && !lane_move(&up))
            return;
        if (fds[1].revents && !lane_move(&down)) {
            shutdown(socket, SHUT_WR);
            down.from = -1;
            down.start = down.end;
        }
    }
}

static _Noreturn void become_session(int socket, int directory, pid_t login)
{
    setsid();
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    _exit(session_run(socket, directory, login));
}

int relay_main(const char *path, pid_t login)
{
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    int sockets[2], directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        err(EXIT_FAILURE, "cannot create a socket");
    pid_t session = fork();
    if (session < 0)
        err(EXIT_FAILURE, "cannot start a process");
    close(sockets[session ? 1 : 0]);
    if (session == 0)
        become_session(sockets[1], directory, login);

    copy_both_ways(sockets[0]);
    close(sockets[0]);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(session, &status, 0));
    if (WIFSIGNALED(status))
        errx(EXIT_FAILURE, "the session ended with the signal \"%s\"", strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status);
}
