#include "client/remote/remote.h"

#include "client/remote/bootstrap.h"
#include "client/remote/ssh.h"

#include <errno.h>
#include <event2/buffer.h>

#define MOST_AT_ONCE (256 * KIB)

struct remote {
    struct link link;
    struct ssh_pump *pump;
    struct bufferevent *stream;
    struct event *errors;
    bool shares_stdio;
    uint64_t uploaded_bytes;
};

static struct error *open_prefix(struct link *link, const char *prefix)
{
    g_autofree char *command = g_strconcat(prefix, " sh", NULL);
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, NULL) || g_strv_length(words) < 2)
        return error_new("that is not a command; check its quotes, as in --via 'docker exec -i "
                         "NAME'");
    return link_spawn(link, (const char *const *)words, 0);
}

static struct error *open_shell(struct remote *remote, const struct remote_options *options)
{
    if (options->target)
        return ssh_open_shell(options, &remote->link, &remote->pump);
    if (options->via)
        return open_prefix(&remote->link, options->via);
    remote->shares_stdio = !options->sudo_user; /* sudo closes other descriptors */
    return link_spawn(&remote->link, (const char *[]){"/bin/sh", NULL},
                      LINK_DETACHED | (remote->shares_stdio ? LINK_SHARES_STDIO : 0));
}

static void on_errors(evutil_socket_t fd, short what, void *context)
{
    struct remote *remote = context;
    event_del(remote->errors); /* before its descriptor can be closed */
    link_hear(&remote->link);
    if (remote->link.errors >= 0)
        event_add(remote->errors, NULL);
}

static void hand_to_loop(struct remote *remote, struct event_base *base)
{
    struct link *link = &remote->link;
    remote->stream = bufferevent_socket_new(base, take_fd(&link->data), BEV_OPT_CLOSE_ON_FREE);
    bufferevent_set_max_single_read(remote->stream, MOST_AT_ONCE);
    bufferevent_set_max_single_write(remote->stream, MOST_AT_ONCE);
    evbuffer_prepend(bufferevent_get_input(remote->stream), link->input->str, link->input->len);
    if (link->errors >= 0) {
        remote->errors = event_new(base, link->errors, EV_READ, on_errors, remote);
        event_add(remote->errors, NULL);
    }
}

static struct error *explain(struct error *error, const struct remote_options *options)
{
    if (error->code == EPIPE && options->via)
        error = error_advise(error, "check that `%s sh` gives a shell that reads its input",
                             options->via);
    else if (error->code == EPIPE && options->target)
        error = error_advise(error, "check that ssh can run a command there");
    if (options->target)
        return error_wrap(error, "cannot reach %s", options->target);
    return error_wrap(error, options->via ? "cannot reach the target through --via"
                                          : "cannot start the agent");
}

struct error *remote_open(struct event_base *base, const struct remote_options *options,
                          struct remote **remote)
{
    struct remote *opened = NEW(struct remote);
    link_init(&opened->link, options->timeout_s);
    struct error *error = open_shell(opened, options)
                              ?: bootstrap_run(&opened->link, options, &opened->uploaded_bytes);
    if (error) {
        remote_close(opened);
        if (error->code == ENOTTY && options->sudo_user && !options->sudo_terminal) {
            error_destroy(error);
            struct remote_options again = *options;
            again.sudo_terminal = true;
            return remote_open(base, &again, remote);
        }
        return explain(error, options);
    }
    hand_to_loop(opened, base);
    *remote = opened;
    return NULL;
}

struct bufferevent *remote_stream(struct remote *remote)
{
    return remote->stream;
}

bool remote_shares_stdio(const struct remote *remote)
{
    return remote->shares_stdio;
}

uint64_t remote_uploaded_bytes(const struct remote *remote)
{
    return remote->uploaded_bytes;
}

const char *remote_last_words(struct remote *remote)
{
    if (remote->errors)
        event_del(remote->errors);
    return link_last_words(&remote->link);
}

void remote_close(struct remote *remote)
{
    if (!remote)
        return;
    if (remote->errors)
        event_free(remote->errors);
    if (remote->stream) {
        /* libevent would close it only on the loop's next turn. */
        shutdown(bufferevent_getfd(remote->stream), SHUT_RDWR);
        bufferevent_free(remote->stream);
    }
    link_deinit(&remote->link);
    ssh_pump_destroy(remote->pump);
    free(remote);
}
