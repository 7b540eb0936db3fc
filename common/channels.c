#include "common/channels.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#define WINDOW (256 * KIB)
#define PIECE (32 * KIB)
/* The most that a pipe can hold; more than this after winding up comes from a writer left behind.
 */
#define WIND_UP_LIMIT MIB

struct flow {
    struct channels *channels;
    uint32_t channel;
    struct event *ready; /* NULL once closed */
    /* Sending. */
    size_t unconfirmed;
    bool held;
    size_t wind_up_left; /* 0: not winding up */
    /* Receiving. */
    struct evbuffer *pending;
    size_t write_limit, written;
    bool at_end;
};

struct channels {
    struct event_base *base;
    struct evbuffer *output;
    struct channel_hooks hooks;
    struct flow sending[CHANNEL_COUNT], receiving[CHANNEL_COUNT];
    uint64_t sent_bytes;
};

struct channels *channels_create(struct event_base *base, struct evbuffer *output,
                                 struct channel_hooks hooks)
{
    struct channels *channels = NEW(struct channels);
    *channels = (struct channels){.base = base, .output = output, .hooks = hooks};
    for (uint32_t i = 0; i < CHANNEL_COUNT; i++)
        channels->sending[i] = channels->receiving[i] =
            (struct flow){.channels = channels, .channel = i};
    return channels;
}

static void flow_close(struct flow *flow)
{
    if (flow->ready) {
        int fd = event_get_fd(flow->ready);
        event_free(TAKE(flow->ready));
        close(fd);
    }
    if (flow->pending)
        evbuffer_free(TAKE(flow->pending));
}

static void flow_end(struct flow *flow)
{
    flow_close(flow);
    flow->channels->hooks.idle(flow->channels->hooks.context);
}

void channels_destroy(struct channels *channels)
{
    for (size_t i = 0; channels && i < CHANNEL_COUNT; i++) {
        flow_close(&channels->sending[i]);
        flow_close(&channels->receiving[i]);
    }
    free(channels);
}

static void flow_resume(struct flow *flow)
{
    if (!flow->ready || flow->held || flow->unconfirmed >= WINDOW)
        return;
    event_add(flow->ready, NULL);
    if (flow->wind_up_left)
        event_active(flow->ready, EV_READ, 0);
}

static void on_readable(int fd, short what, void *context)
{
    struct flow *flow = context;
    uint8_t bytes[PIECE];
    ssize_t got = 0;
    if (!flow->wind_up_left || poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0)
        got = read(fd, bytes, MIN(sizeof(bytes), WINDOW - flow->unconfirmed));
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) {
        flow_resume(flow);
        return;
    }
    Pb__Data data = PB__DATA__INIT;
    data.channel = flow->channel;
    data.bytes = (ProtobufCBinaryData){.len = (size_t)MAX(got, 0), .data = bytes};
    flow->channels->sent_bytes += wire_put(flow->channels->output, MESSAGE(DATA, .data = &data));
    flow->unconfirmed += data.bytes.len;
    if (got <= 0 || (flow->wind_up_left && flow->wind_up_left <= data.bytes.len)) {
        flow_end(flow);
        return;
    }
    if (flow->wind_up_left)
        flow->wind_up_left -= data.bytes.len;
    flow_resume(flow);
}

void channels_send_from(struct channels *channels, unsigned channel, int fd)
{
    struct flow *flow = &channels->sending[channel];
    flow->ready = event_new(channels->base, fd, EV_READ, on_readable, flow);
    flow_resume(flow);
}

void channels_hold(struct channels *channels, unsigned channel, bool held)
{
    struct flow *flow = &channels->sending[channel];
    flow->held = held;
    if (flow->ready)
        event_del(flow->ready);
    flow_resume(flow);
}

static void send_credit(struct flow *flow, bool closed)
{
    Pb__Credit credit = PB__CREDIT__INIT;
    credit.channel = flow->channel;
    credit.bytes = (uint32_t)flow->written;
    credit.closed = closed;
    flow->channels->sent_bytes +=
        wire_put(flow->channels->output, MESSAGE(CREDIT, .credit = &credit));
    flow->written = 0;
}

static void on_writable(int fd, short what, void *context)
{
    struct flow *flow = context;
    const struct channel_hooks *hooks = &flow->channels->hooks;
    size_t size = MIN(evbuffer_get_length(flow->pending), flow->write_limit);
    const uint8_t *bytes = evbuffer_pullup(flow->pending, (ev_ssize_t)size);
    if (hooks->writing)
        hooks->writing(hooks->context, flow->channel, bytes, size);
    ssize_t wrote = write(fd, bytes, size);
    if (wrote < 0 && errno != EAGAIN && errno != EINTR) {
        send_credit(flow, true);
        flow_end(flow);
        return;
    }
    evbuffer_drain(flow->pending, (size_t)MAX(wrote, 0));
    flow->written += (size_t)MAX(wrote, 0);
    if (flow->written >= WINDOW / 4)
        send_credit(flow, false);
    if (evbuffer_get_length(flow->pending))
        event_add(flow->ready, NULL);
    else if (flow->at_end)
        flow_end(flow);
    else
        hooks->idle(hooks->context);
}

void channels_receive_to(struct channels *channels, unsigned channel, int fd)
{
    struct flow *flow = &channels->receiving[channel];
    flow->ready = event_new(channels->base, fd, EV_WRITE, on_writable, flow);
    flow->pending = evbuffer_new();
    /* A blocking pipe that polls as writable is only sure to take PIPE_BUF without waiting. */
    struct stat status;
    bool may_wait =
        !(fcntl(fd, F_GETFL) & O_NONBLOCK) && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode));
    flow->write_limit = may_wait ? PIPE_BUF : PIECE;
}

static struct error *take_data(struct flow *flow, ProtobufCBinaryData bytes)
{
    if (!flow->ready)
        return NULL;
    if (evbuffer_get_length(flow->pending) + bytes.len > WINDOW)
        return error_new("the other end sent more of a standard stream than was allowed");
    if (bytes.len) {
        evbuffer_add(flow->pending, bytes.data, bytes.len);
        event_add(flow->ready, NULL);
    } else if (evbuffer_get_length(flow->pending)) {
        flow->at_end = true;
    } else {
        flow_end(flow);
    }
    return NULL;
}

struct error *channels_handle(struct channels *channels, const Pb__Message *message)
{
    bool is_data = message->kind_case == PB__MESSAGE__KIND_DATA;
    uint32_t channel = is_data ? message->data->channel : message->credit->channel;
    if (!channels || channel >= CHANNEL_COUNT)
        return error_new("the other end named a standard stream that does not exist");
    if (is_data)
        return take_data(&channels->receiving[channel], message->data->bytes);

    struct flow *flow = &channels->sending[channel];
    flow->unconfirmed -= MIN(flow->unconfirmed, message->credit->bytes);
    if (message->credit->closed)
        flow_end(flow); /* the writer gets SIGPIPE, as it would have without the relay */
    else
        flow_resume(flow);
    return NULL;
}

void channels_wind_up(struct channels *channels)
{
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        channels->sending[i].wind_up_left = WIND_UP_LIMIT;
        flow_resume(&channels->sending[i]);
    }
}

bool channels_sending(const struct channels *channels)
{
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        if (channels->sending[i].ready)
            return true;
    }
    return false;
}

bool channels_writing(const struct channels *channels)
{
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        const struct flow *flow = &channels->receiving[i];
        if (flow->pending && evbuffer_get_length(flow->pending))
            return true;
    }
    return false;
}

uint64_t channels_sent_bytes(const struct channels *channels)
{
    return channels->sent_bytes;
}
