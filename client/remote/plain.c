#include "client/remote/plain.h"

#include "client/remote/line.h"
#include "client/remote/terminal.h"
#include "common/io.h"
#include "common/message.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A shell reads ahead, so the command's input is held back until it has said this. */
#define READY "sonde: the command starts"

static void add_word(GString *script, ProtobufCBinaryData bytes)
{
    AUTO_FREE char *word = bytes_to_string(bytes);
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append_printf(script, " %s", quoted);
}

static char *script_for(const struct remote_options *options, const Pb__Launch *launch)
{
    GString *script = g_string_new(NULL);
    if (launch->directory.len) {
        add_word(g_string_append(script, "CDPATH= cd --"), launch->directory);
        g_string_append(script, " || exit 125; ");
    }
    g_string_append(script, "exec");
    if (options->sudo_user && !g_str_equal(options->sudo_user, "root")) {
        add_word(g_string_append(script, " sudo -n -u"), bytes_of(options->sudo_user));
        g_string_append(script, " --");
    }
    g_string_append(script, " env --");
    for (size_t i = 0; i < launch->n_environment; i++)
        add_word(script, launch->environment[i]);
    /* env would take a command with = in its name for a setting. */
    g_string_append(script, " /bin/sh -c 'exec \"$@\"' sh");
    for (size_t i = 0; i < launch->n_arguments; i++)
        add_word(script, launch->arguments[i]);
    return g_string_free(script, false);
}

static void *feed(void *context)
{
    AUTO_CLOSE int socket = GPOINTER_TO_INT(context);
    char block[32 * KIB];
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    ssize_t got;
    while (!isatty(STDIN_FILENO) && TEMP_FAILURE_RETRY(poll(&input, 1, -1)) > 0 &&
           (got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, block, sizeof(block)))) > 0 &&
           write_waiting(socket, block, (size_t)got))
        continue;
    shutdown(socket, SHUT_WR);
    return NULL;
}

static void relay(struct link *link)
{
    fcntl(link->data, F_SETFL, 0);
    g_thread_unref(
        g_thread_new("stdin", feed, GINT_TO_POINTER(fcntl(link->data, F_DUPFD_CLOEXEC, 0))));
    (void)!write_waiting(STDOUT_FILENO, link->input->str, link->input->len);
    struct pollfd sources[] = {{link->data, POLLIN, 0}, {link->errors, POLLIN, 0}};
    while (sources[0].fd >= 0 || sources[1].fd >= 0) {
        if (poll(sources, COUNT_OF(sources), -1) < 0)
            continue;
        for (int i = 0; i < (int)COUNT_OF(sources); i++) {
            char block[32 * KIB];
            if (!sources[i].revents)
                continue;
            ssize_t got = read(sources[i].fd, block, sizeof(block));
            if (got > 0 && write_waiting(STDOUT_FILENO + i, block, (size_t)got))
                continue;
            sources[i].fd = -1;
            if (i)
                close_fd(&link->errors);
            else
                shutdown(link->data, SHUT_RD);
        }
    }
}

/* The command waits for a newline, so that none of its stderr is taken for the login's. */
static struct error *start(struct link *link, const char *script)
{
    g_autofree char *prelude =
        g_strdup_printf("{ printf '\\n%%s\\n' '" READY "'; read -r _; %s; }\n", script);
    TRY(link_send(link, prelude, strlen(prelude)));
    for (bool ready = false; !ready;) {
        g_autofree char *line = NULL;
        TRY(link_read_line(link, &line));
        ready = g_str_equal(line, READY);
    }
    link_settle(link);
    link_hear(link);
    return link_send(link, "\n", 1);
}

static volatile pid_t carrier;

static void pass_signal(int number)
{
    kill(-carrier, number);
}

static struct error *run_through(struct line *line, const struct remote_options *options,
                                 const char *script, uint32_t *status)
{
    TRY(line_open_shell(line, options));
    TRY(start(&line->link, script));
    carrier = line->link.child;
    static const int passed[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        (void)signal(passed[i], pass_signal);
    relay(&line->link);
    int raw = 0;
    waitpid(carrier, &raw, 0);
    line->link.child = 0;
    *status = shell_status(raw);
    return NULL;
}

struct error *plain_run(const struct remote_options *options, const Pb__Launch *launch,
                        uint32_t *status)
{
    g_autofree char *script = script_for(options, launch);
    if (!options->target && !options->via) {
        execl("/bin/sh", "sh", "-c", script, NULL);
        return error_errno("cannot run the command");
    }
    struct remote_options how = *options;
    how.needs_status = true;
    terminal_begin_login(options->target ?: options->via);
    struct line *line = NEW(struct line);
    link_init(&line->link, options->timeout_s);
    struct error *error = run_through(line, &how, script, status);
    line_close(line);
    return error_wrap(error, "cannot run the command there either");
}
