#include "agentd/session/relay.h"

#include "agentd/session/places.h"
#include "agentd/session/rendezvous.h"
#include "agentd/session/self.h"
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

#define STALL_MS 120000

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

void relay_copy(int input, int output, int socket)
{
    static struct lane up, down;
    up.from = down.to = socket;
    up.to = output;
    down.from = input;
    fcntl(socket, F_SETFL, O_NONBLOCK);
    fcntl(output, F_SETFL, fcntl(output, F_GETFL) | O_NONBLOCK);
    for (;;) {
        struct pollfd fds[] = {lane_wants(&up), lane_wants(&down)};
        /* One side has gone, and the other is a stopped session, or an sshd on a dead link. */
        if (poll(fds, COUNT_OF(fds), STALL_MS) == 0 &&
            (down.from < 0 || poll(&(struct pollfd){socket, 0, 0}, 1, 0) > 0))
            return;
        if (fds[0].revents && !lane_move(&up))
            return;
        if (fds[1].revents && !lane_move(&down)) {
            shutdown(socket, SHUT_WR);
            down.from = -1;
            down.start = down.end;
        }
    }
}

static _Noreturn void become_session(int socket, int farewell, const char *directory, pid_t login)
{
    setsid();
    self_nullify(STDIN_FILENO);
    self_nullify(STDOUT_FILENO);
    self_count_relay();
    _exit(session_serve(socket, farewell, directory, login));
}

int relay_main(const char *directory, pid_t login)
{
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    self_reserve_stdio();
    int sockets[2], farewell[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0 ||
        pipe2(farewell, O_CLOEXEC) < 0)
        err(EXIT_FAILURE, "cannot create a socket");
    pid_t session = fork();
    if (session < 0)
        err(EXIT_FAILURE, "cannot start a process");
    close(sockets[session ? 1 : 0]);
    close(farewell[session ? 1 : 0]);
    if (session == 0)
        become_session(sockets[1], farewell[1], directory, login);

    relay_copy(STDIN_FILENO, STDOUT_FILENO, sockets[0]);
    close(sockets[0]);
    if (TEMP_FAILURE_RETRY(read(farewell[0], &(char){0}, 1)) == 1)
        return EXIT_SUCCESS;
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(session, &status, 0));
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    /* Listing the sessions clears the dead one's socket. */
    rendezvous_list(places_for_client(directory).sessions, &(sighting_list){0});
    errx(EXIT_FAILURE, "the session ended with the signal \"%s\"", strsignal(WTERMSIG(status)));
}
