#include "client/remote/ssh_pump.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <fcntl.h>
#include <libssh/callbacks.h>
#include <signal.h>
#include <sys/socket.h>

#define BLOCK_SIZE (128 * KIB)
#define MOST_WAITING MIB

struct ssh_pump {
    ssh_session session;
    ssh_channel channel;
    struct ssh_channel_callbacks_struct callbacks;
    int data, errors;
    struct event_base *base;
    struct event *network_event, *data_event;
    struct evbuffer *received, *to_send;
    bool far_end_done;
    GThread *thread;
};

/* Words that the client has no room for are dropped: they must not hold up the stream. */
static int on_channel_data(ssh_session session, ssh_channel channel, void *bytes, uint32_t size,
                           int is_stderr, void *context)
{
    struct ssh_pump *pump = context;
    if (is_stderr)
        (void)!write(pump->errors, bytes, size);
    else
        evbuffer_add(pump->received, bytes, size);
    return (int)size;
}

static void on_channel_end(ssh_session session, ssh_channel channel, void *context)
{
    ((struct ssh_pump *)context)->far_end_done = true;
}

static bool network_is_blocked(const struct ssh_pump *pump)
{
    return ssh_get_status(pump->session) & SSH_WRITE_PENDING;
}

/* libssh reads the socket once for each call, whatever is asked of it, and writes what it can. */
static void exchange(struct ssh_pump *pump)
{
    for (size_t i = 0; i < BLOCK_SIZE / (4 * KIB) && !pump->far_end_done; i++) {
        size_t before = evbuffer_get_length(pump->received);
        if (before < MOST_WAITING && ssh_channel_poll(pump->channel, false) == SSH_ERROR)
            pump->far_end_done = true;
        if (recv(ssh_get_fd(pump->session), &(char){0}, 1, MSG_PEEK) <= 0)
            break;
    }
    size_t size = MIN(evbuffer_get_length(pump->to_send), ssh_channel_window_size(pump->channel));
    if (size && !pump->far_end_done && !network_is_blocked(pump)) {
        int sent = ssh_channel_write(pump->channel, evbuffer_pullup(pump->to_send, (ssize_t)size),
                                     (uint32_t)size);
        evbuffer_drain(pump->to_send, (size_t)MAX(sent, 0));
        pump->far_end_done |= sent == SSH_ERROR;
    }
    pump->far_end_done |= !ssh_is_connected(pump->session);
}

static void on_ready(evutil_socket_t fd, short what, void *context);

static void await(struct ssh_pump *pump, struct event *event, int fd, int what)
{
    event_del(event);
    event_assign(event, pump->base, fd, (short)what, on_ready, pump);
    if (what)
        event_add(event, NULL);
}

/* False once the client has closed its end. */
static bool take_from_client(struct ssh_pump *pump)
{
    char block[BLOCK_SIZE];
    ssize_t got = read(pump->data, block, sizeof(block));
    if (got > 0)
        evbuffer_add(pump->to_send, block, (size_t)got);
    return got > 0 || (got < 0 && errno == EAGAIN);
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct ssh_pump *pump = context;
    bool open = !(what & EV_CLOSED);
    if (fd == pump->data && what & EV_READ)
        open &= take_from_client(pump);
    exchange(pump);
    if (evbuffer_get_length(pump->received) && evbuffer_write(pump->received, pump->data) < 0)
        open &= errno == EAGAIN;

    size_t received = evbuffer_get_length(pump->received);
    size_t to_send = evbuffer_get_length(pump->to_send);
    if (!open || (pump->far_end_done && !received)) {
        event_base_loopbreak(pump->base);
        return;
    }
    await(pump, pump->data_event, pump->data,
          EV_CLOSED | (to_send < BLOCK_SIZE ? EV_READ : 0) | (received ? EV_WRITE : 0));
    bool listening = !pump->far_end_done && received < MOST_WAITING;
    await(pump, pump->network_event, ssh_get_fd(pump->session),
          listening ? EV_READ | (network_is_blocked(pump) ? EV_WRITE : 0) : 0);
}

static void *run(void *context)
{
    struct ssh_pump *pump = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    /* What came with the answer to the request is already in the channel's buffers. */
    for (int is_stderr = false; is_stderr <= true; is_stderr++) {
        char block[4 * KIB];
        int got;
        while ((got = ssh_channel_read_nonblocking(pump->channel, block, sizeof(block),
                                                   is_stderr)) > 0 &&
               evbuffer_get_length(pump->received) < MOST_WAITING)
            on_channel_data(NULL, NULL, block, (uint32_t)got, is_stderr, pump);
    }
    pump->far_end_done = ssh_channel_is_eof(pump->channel);
    ssh_set_channel_callbacks(pump->channel, &pump->callbacks);
    await(pump, pump->data_event, pump->data, EV_WRITE);
    event_base_dispatch(pump->base);
    shutdown(pump->data, SHUT_RDWR);
    return NULL;
}

struct error *ssh_pump_start(ssh_channel channel, struct link *link, struct ssh_pump **pump)
{
    AUTO_CLOSE int data = -1, errors = -1;
    TRY(link_connect(link, &data, &errors));
    struct event_base *base = event_base_new();
    if (!base)
        return error_errno("cannot create an event loop");
    fcntl(data, F_SETFL, O_NONBLOCK);
    fcntl(errors, F_SETFL, O_NONBLOCK);
    ssh_session session = ssh_channel_get_session(channel);
    ssh_set_blocking(session, false);
    fcntl(ssh_get_fd(session), F_SETFL, O_NONBLOCK); /* libssh cleared it on connecting */
    struct ssh_pump *started = *pump = NEW(struct ssh_pump);
    *started = (struct ssh_pump){
        .session = session,
        .channel = channel,
        .callbacks = {.size = sizeof(started->callbacks),
                      .userdata = started,
                      .channel_data_function = on_channel_data,
                      .channel_close_function = on_channel_end,
                      .channel_eof_function = on_channel_end},
        .data = take_fd(&data),
        .errors = take_fd(&errors),
        .base = base,
        .network_event = event_new(base, -1, 0, on_ready, started),
        .data_event = event_new(base, -1, 0, on_ready, started),
        .received = evbuffer_new(),
        .to_send = evbuffer_new(),
    };
    started->thread = g_thread_new("ssh", run, started);
    return NULL;
}

void ssh_pump_destroy(struct ssh_pump *pump)
{
    if (!pump)
        return;
    g_thread_join(pump->thread);
    event_free(pump->network_event);
    event_free(pump->data_event);
    event_base_free(pump->base);
    evbuffer_free(pump->received);
    evbuffer_free(pump->to_send);
    ssh_free(pump->session);
    close(pump->data);
    close(pump->errors);
    free(pump);
}
