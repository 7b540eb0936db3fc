/* The local route alone: it runs the agent that is beside the client. */
#include "client/remote/remote.h"

#include <glib.h>
#include <sys/socket.h>

struct remote {
    struct bufferevent *stream;
};

static void leave_terminal(void *unused)
{
    setsid();
}

struct error *remote_open(struct event_base *base, const struct remote_options *options,
                          struct remote **remote)
{
    int sockets[2];
    if (options->target)
        return error_new("only this machine can be reached");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_errno("cannot create a socket");
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *agent = g_strconcat(self, "-agentd", NULL);
    g_autofree char *directory = g_build_filename(g_get_user_cache_dir(), "sonde-agent", NULL);
    g_mkdir_with_parents(directory, 0700);
    const char *words[] = {agent, "serve", directory, NULL};
    bool started = g_spawn_async_with_pipes_and_fds(
        NULL, words, NULL, G_SPAWN_DO_NOT_REAP_CHILD, leave_terminal, NULL, sockets[1], sockets[1],
        -1, (int[]){0, 1, 2}, (int[]){7, 8, 9}, 3, NULL, NULL, NULL, NULL, NULL);
    close(sockets[1]);
    if (!started)
        return error_new("cannot run %s", agent);
    evutil_make_socket_nonblocking(sockets[0]);
    *remote = NEW(struct remote);
    (*remote)->stream = bufferevent_socket_new(base, sockets[0], BEV_OPT_CLOSE_ON_FREE);
    return NULL;
}

struct bufferevent *remote_stream(struct remote *remote)
{
    return remote->stream;
}

bool remote_shares_stdio(const struct remote *remote)
{
    return true;
}

uint64_t remote_uploaded_bytes(const struct remote *remote)
{
    return 0;
}

const char *remote_last_words(struct remote *remote)
{
    return "";
}

void remote_close(struct remote *remote)
{
    if (remote)
        bufferevent_free(remote->stream);
    free(remote);
}
