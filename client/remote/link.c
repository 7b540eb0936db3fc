#include "client/remote/link.h"

#include "client/remote/terminal.h"
#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define NOISE_KEPT 400
#define LONGEST_LINE (16 * KIB)
#define CHILD_CHECK_MS 20
#define QUESTION_S 600
#define EXIT_WAIT_MS 300

void link_init(struct link *link, unsigned timeout_s)
{
    *link = (struct link){.data = -1,
                          .errors = -1,
                          .timeout_s = timeout_s,
                          .input = g_string_new(NULL),
                          .noise = g_string_new(NULL)};
}

static bool reap_soon(struct link *link, int *status)
{
    for (int waited = 0; link->child && waited < EXIT_WAIT_MS; waited++) {
        if (waitpid(link->child, status, WNOHANG) != 0)
            link->child = 0;
        else
            g_usleep(G_TIME_SPAN_MILLISECOND);
    }
    return !link->child;
}

void link_deinit(struct link *link)
{
    close_fd(&link->data);
    close_fd(&link->errors);
    if (!reap_soon(link, NULL)) {
        kill(-link->child, SIGTERM);
        kill(-link->child, SIGCONT);
        reap_soon(link, NULL);
    }
    link_settle(link);
    g_string_free(link->input, true);
    g_string_free(link->noise, true);
    g_free(link->last_words);
}

struct error *link_connect(struct link *link, int *data, int *errors)
{
    int sockets[2], ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_errno("cannot create a socket");
    link->data = sockets[0];
    *data = sockets[1];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno("cannot create a pipe");
    link->errors = ends[0];
    *errors = ends[1];
    fcntl(link->data, F_SETFL, O_NONBLOCK);
    fcntl(link->errors, F_SETFL, O_NONBLOCK);
    link_allow(link, 0);
    return NULL;
}

static void leave_group(void *may_ask)
{
    if (!may_ask) {
        setsid();
        return;
    }
    setpgid(0, 0);
    (void)signal(SIGTTIN, SIG_DFL);
    (void)signal(SIGTTOU, SIG_DFL);
}

struct error *link_spawn(struct link *link, const char *const *words, unsigned flags)
{
    AUTO_CLOSE int data = -1, errors = -1;
    TRY(link_connect(link, &data, &errors));
    bool may_ask = !(flags & LINK_DETACHED) && terminal_available();
    g_auto(GStrv) environment = g_get_environ();
    if (!may_ask && g_str_equal(words[0], "ssh")) /* BatchMode does not reach its jump hosts */
        environment = g_environ_setenv(environment, "SSH_ASKPASS_REQUIRE", "never", true);

    /* Copies, since GLib replaces the standard descriptors before it looks at these. */
    int shared[3];
    size_t count = flags & LINK_SHARES_STDIO ? COUNT_OF(shared) : 0;
    for (size_t i = 0; i < count; i++)
        shared[i] = fcntl((int)i, F_DUPFD_CLOEXEC, 10);
    g_autoptr(GError) failure = NULL;
    g_spawn_async_with_pipes_and_fds(NULL, words, (const char *const *)environment,
                                     G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH, leave_group,
                                     GINT_TO_POINTER(may_ask), data, data, errors, shared,
                                     (int[]){7, 8, 9}, count, &link->child, NULL, NULL, NULL,
                                     &failure);
    for (size_t i = 0; i < count; i++)
        close_fd(&shared[i]);
    if (!failure)
        return NULL;
    return error_new("cannot run %s: %s; check that it is installed and on the PATH", words[0],
                     failure->code == G_SPAWN_ERROR_NOENT ? strerror(ENOENT) : failure->message);
}

void link_allow(struct link *link, uint64_t extra_s)
{
    link->deadline_ns = now_ns() + (link->timeout_s + extra_s) * NS_PER_S;
}

void link_settle(struct link *link)
{
    if (link->has_terminal)
        terminal_give(getpgrp());
    link->has_terminal = false;
}

static void lend_terminal_if_wanted(struct link *link)
{
    siginfo_t change = {0};
    if (!link->child || waitid(P_PID, (id_t)link->child, &change, WSTOPPED | WNOHANG) < 0 ||
        !change.si_pid || !(link->has_terminal || terminal_available()))
        return;
    terminal_give(link->child);
    link->has_terminal = true;
    kill(-link->child, SIGCONT);
    link_allow(link, QUESTION_S);
}

void link_add_noise(struct link *link, const char *bytes, size_t size)
{
    GString *noise = g_string_append_len(link->noise, bytes, (gssize)size);
    if (noise->len > NOISE_KEPT)
        g_string_overwrite(g_string_erase(noise, 0, (gssize)(noise->len - NOISE_KEPT)), 0, "...");
}

bool link_hear(struct link *link)
{
    char bytes[64 * KIB];
    ssize_t got = read(link->errors, bytes, sizeof(bytes));
    if (got > 0)
        link_add_noise(link, bytes, (size_t)got);
    if (got == 0)
        close_fd(&link->errors);
    return got > 0;
}

const char *link_last_words(struct link *link)
{
    link_hear(link);
    GString *line = g_string_new(NULL);
    for (size_t i = 0; i < link->noise->len; i++) {
        char byte = link->noise->str[i];
        if (byte && !g_ascii_isspace(byte))
            g_string_append_c(line, byte);
        else if (line->len && line->str[line->len - 1] != ' ')
            g_string_append_c(line, ' ');
    }
    g_free(link->last_words);
    return link->last_words = g_strchomp(g_string_free(line, false));
}

static struct error *timed_out(struct link *link)
{
    link_add_noise(link, link->input->str, link->input->len);
    const char *words = link_last_words(link);
    return error_new("no answer in %u s, after receiving %s%s%s; check that a login there runs a "
                     "command without asking anything, or raise --connect-timeout",
                     link->timeout_s, *words ? "\"" : "nothing", words, *words ? "\"" : "");
}

static struct error *ended(struct link *link)
{
    /* While the child had the terminal, a Ctrl-C went to it alone. */
    int status = 0;
    bool had_terminal = link->has_terminal;
    reap_soon(link, &status);
    link_settle(link);
    if (had_terminal && WIFSIGNALED(status) && WTERMSIG(status) == SIGINT)
        (void)raise(SIGINT);
    link_add_noise(link, link->input->str, link->input->len);
    const char *words = link_last_words(link);
    struct error *error = error_new("%s", *words ? words : "it ended without a word");
    error->code = EPIPE;
    return error;
}

/* Listens to stderr meanwhile, so that the far side never blocks on it. */
static struct error *wait_for(struct link *link, short event)
{
    while (now_ns() < link->deadline_ns) {
        struct pollfd polled[] = {{link->data, event, 0}, {link->errors, POLLIN, 0}};
        poll(polled, COUNT_OF(polled), CHILD_CHECK_MS);
        if (polled[1].revents)
            link_hear(link);
        if (polled[0].revents)
            return NULL;
        lend_terminal_if_wanted(link);
    }
    return timed_out(link);
}

struct error *link_send(struct link *link, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        TRY(wait_for(link, POLLOUT));
        ssize_t sent = send(link->data, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            break; /* reading on will tell why */
        done += (size_t)MAX(sent, 0);
    }
    return NULL;
}

struct error *link_read_line(struct link *link, char **line)
{
    GString *input = link->input;
    const char *end;
    while (!(end = memchr(input->str, '\n', input->len)) && input->len < LONGEST_LINE) {
        TRY(wait_for(link, POLLIN));
        char bytes[4 * KIB];
        ssize_t got = read(link->data, bytes, sizeof(bytes));
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return ended(link);
        g_string_append_len(input, bytes, MAX(got, 0));
    }
    size_t size = end ? (size_t)(end - input->str) : input->len;
    *line = g_strndup(input->str, size);
    g_string_erase(input, 0, (gssize)(size + (end != NULL)));
    return NULL;
}
