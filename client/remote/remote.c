#include "client/remote/remote.h"

#include "client/remote/line.h"

#include <event2/buffer.h>
#include <sys/eventfd.h>

#define MOST_AT_ONCE (256 * KIB)

/* What a thread needs to open a line. It and the remote share this, and either may end first. */
struct dial {
    struct remote_options options;
    struct line *line; /* the old one, and then the new */
    struct error *error;
    unsigned delay_ms;
    bool first;
    int done;
    _Atomic bool abandoned;
};

struct remote {
    struct event_base *base;
    struct remote_options options;
    struct line *line; /* NULL while it is being opened again, or if that failed */
    struct bufferevent *stream;
    struct event *errors;
    bool shares_stdio;
    uint64_t uploaded_bytes;

    struct dial *dial;
    struct event *dialled;
    remote_reopened_fn *reopened;
    void *context;
};

static struct remote_options options_copy(const struct remote_options *options)
{
    struct remote_options copy = *options;
    copy.target = g_strdup(options->target);
    copy.via = g_strdup(options->via);
    copy.ssh_config = g_strdup(options->ssh_config);
    copy.identities = g_strdupv(options->identities);
    copy.agent_path = g_strdup(options->agent_path);
    copy.sudo_user = g_strdup(options->sudo_user);
    return copy;
}

static void options_deinit(struct remote_options *options)
{
    g_free(options->target);
    g_free(options->via);
    g_free(options->ssh_config);
    g_strfreev(options->identities);
    g_free(options->agent_path);
    g_free(options->sudo_user);
}

static void on_errors(evutil_socket_t fd, short what, void *context)
{
    struct remote *remote = context;
    event_del(remote->errors); /* before its descriptor can be closed */
    link_hear(&remote->line->link);
    if (remote->line->link.errors >= 0)
        event_add(remote->errors, NULL);
}

static void hand_to_loop(struct remote *remote, struct line *line)
{
    struct link *link = &line->link;
    remote->line = line;
    remote->shares_stdio = line->shares_stdio;
    remote->uploaded_bytes += line->uploaded_bytes;
    remote->stream =
        bufferevent_socket_new(remote->base, take_fd(&link->data), BEV_OPT_CLOSE_ON_FREE);
    bufferevent_set_max_single_read(remote->stream, MOST_AT_ONCE);
    bufferevent_set_max_single_write(remote->stream, MOST_AT_ONCE);
    evbuffer_prepend(bufferevent_get_input(remote->stream), link->input->str, link->input->len);
    if (link->errors >= 0) {
        remote->errors = event_new(remote->base, link->errors, EV_READ, on_errors, remote);
        event_add(remote->errors, NULL);
    }
}

void remote_hang_up(struct remote *remote)
{
    if (!remote)
        return;
    remote_cancel(remote);
    if (remote->errors)
        event_free(TAKE(remote->errors));
    if (remote->stream) {
        /* libevent would close it only on the loop's next turn. */
        shutdown(bufferevent_getfd(remote->stream), SHUT_RDWR);
        bufferevent_free(TAKE(remote->stream));
    }
}

static struct line *take_from_loop(struct remote *remote)
{
    remote_hang_up(remote);
    return TAKE(remote->line);
}

struct error *remote_open(struct event_base *base, const struct remote_options *options,
                          struct remote **remote)
{
    struct remote_options used = *options;
    struct line *line = NULL;
    TRY(line_open_patiently(&used, &line));
    *remote = NEW(struct remote);
    **remote = (struct remote){.base = base, .options = options_copy(&used)};
    hand_to_loop(*remote, line);
    return NULL;
}

static void dial_deinit(void *pointer)
{
    struct dial *dial = pointer;
    line_close(dial->line);
    error_destroy(dial->error);
    options_deinit(&dial->options);
    close_fd(&dial->done);
}

static void *run_dial(void *context)
{
    struct dial *dial = context;
    line_close(TAKE(dial->line));
    g_usleep(dial->delay_ms * (gulong)G_TIME_SPAN_MILLISECOND);
    if (!dial->abandoned)
        dial->error = (dial->first ? line_open_patiently : line_open)(&dial->options, &dial->line);
    eventfd_write(dial->done, 1);
    g_atomic_rc_box_release_full(dial, dial_deinit);
    return NULL;
}

void remote_cancel(struct remote *remote)
{
    if (!remote->dial)
        return;
    event_free(TAKE(remote->dialled));
    remote->dial->abandoned = true;
    g_atomic_rc_box_release_full(TAKE(remote->dial), dial_deinit);
}

static void on_dialled(evutil_socket_t fd, short what, void *context)
{
    struct remote *remote = context;
    struct error *error = TAKE(remote->dial->error);
    if (!error)
        hand_to_loop(remote, TAKE(remote->dial->line));
    remote_cancel(remote);
    remote->reopened(remote->context, error);
}

static PRINTF_LIKE(1) void say_nothing(const char *format, ...)
{
}

static void start_dial(struct remote *remote, struct dial *dial, remote_reopened_fn *reopened,
                       void *context)
{
    dial->line = take_from_loop(remote);
    dial->options = options_copy(&remote->options);
    if (!dial->first)
        dial->options.notice = say_nothing; /* it has all been said */
    dial->done = eventfd(0, EFD_CLOEXEC);
    remote->dial = dial;
    remote->reopened = reopened;
    remote->context = context;
    remote->dialled = event_new(remote->base, dial->done, EV_READ, on_dialled, remote);
    event_add(remote->dialled, NULL);
    g_thread_unref(g_thread_new("dial", run_dial, g_atomic_rc_box_acquire(dial)));
}

void remote_reopen(struct remote *remote, unsigned delay_ms, remote_reopened_fn *reopened,
                   void *context)
{
    struct dial *dial = g_atomic_rc_box_new0(struct dial);
    dial->delay_ms = delay_ms;
    start_dial(remote, dial, reopened, context);
}

struct remote *remote_dial(struct event_base *base, const struct remote_options *options,
                           remote_reopened_fn *opened, void *context)
{
    struct remote *remote = NEW(struct remote);
    *remote = (struct remote){.base = base, .options = options_copy(options)};
    struct dial *dial = g_atomic_rc_box_new0(struct dial);
    dial->first = true;
    start_dial(remote, dial, opened, context);
    return remote;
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
    return remote->line ? link_last_words(&remote->line->link) : "";
}

void remote_close(struct remote *remote)
{
    if (!remote)
        return;
    line_close(take_from_loop(remote));
    options_deinit(&remote->options);
    free(remote);
}
