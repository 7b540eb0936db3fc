#include "client/cli/fallback.h"

#include "client/cli/console.h"
#include "client/cli/loop.h"
#include "client/remote/plain.h"
#include "common/io.h"

struct rejoining {
    struct event_base *base;
    struct bufferevent *link;
    struct wire_reader reader;
    bool heard, exited; /* from the keeper */
    uint32_t status;
    struct error *error;
};

static void show_output(struct rejoining *rejoining, const Pb__Data *data)
{
    if (write_waiting(data->channel == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO,
                      data->bytes.data, data->bytes.len))
        return;
    Pb__Credit credit = PB__CREDIT__INIT;
    credit.channel = data->channel;
    credit.closed = true;
    wire_put(bufferevent_get_output(rejoining->link), MESSAGE(CREDIT, .credit = &credit));
}

static struct error *take_messages(struct rejoining *rejoining)
{
    while (!rejoining->exited) {
        const Pb__Message *message = NULL;
        TRY(wire_take(&rejoining->reader, bufferevent_get_input(rejoining->link), &message));
        if (!message)
            break;
        if (message->kind_case == PB__MESSAGE__KIND_FAILURE)
            return error_new("%s", message->failure->message);
        rejoining->heard |= message->kind_case != PB__MESSAGE__KIND_HELLO;
        if (message->kind_case == PB__MESSAGE__KIND_DATA)
            show_output(rejoining, message->data);
        if ((rejoining->exited = message->kind_case == PB__MESSAGE__KIND_EXIT))
            rejoining->status = message->exit->status & 0xff;
    }
    return NULL;
}

static void on_input(struct bufferevent *link, void *context)
{
    struct rejoining *rejoining = context;
    rejoining->error = rejoining->error ?: take_messages(rejoining);
    if (rejoining->error || rejoining->exited)
        event_base_loopbreak(rejoining->base);
}

static void on_link_end(struct bufferevent *link, short what, void *context)
{
    struct rejoining *rejoining = context;
    on_input(link, rejoining);
    if (!rejoining->error && !rejoining->exited)
        rejoining->error = error_new("the connection ended early");
    event_base_loopbreak(rejoining->base);
}

static void on_signal(int number, short what, void *context)
{
    struct rejoining *rejoining = context;
    if (number != SIGWINCH)
        wire_put(bufferevent_get_output(rejoining->link),
                 MESSAGE(SIGNAL, .signal = (uint32_t)number));
}

static struct error *rejoin(struct rejoining *rejoining, const struct remote_options *target,
                            char *keeper)
{
    struct remote *remote;
    TRY(remote_open(rejoining->base, target, &remote));
    struct bufferevent *link = rejoining->link = remote_stream(remote);
    wire_put_hello(bufferevent_get_output(link));
    wire_put(bufferevent_get_output(link), MESSAGE(REJOIN, .rejoin = keeper));
    bufferevent_setcb(link, on_input, NULL, on_link_end, rejoining);
    bufferevent_set_timeouts(link, &(struct timeval){.tv_sec = SILENCE_LIMIT_S}, NULL);
    bufferevent_enable(link, EV_READ | EV_WRITE);
    loop_run(rejoining->base, on_signal, rejoining);
    remote_close(remote);
    decoder_deinit(&rejoining->reader.decoder);
    return rejoining->error;
}

struct error *fallback_run(const struct remote_options *target, const Pb__Launch *launch,
                           const struct recording_outcome *outcome, uint32_t *status)
{
    /* With no header it may still have started, an instant before the agent died. */
    if (outcome->reached) {
        struct rejoining rejoining = {0};
        TRY(loop_create(&rejoining.base));
        if (outcome->state.headed)
            console_notice("waiting for the command, which runs on");
        struct error *error = rejoin(&rejoining, target, launch->keeper);
        event_base_free(rejoining.base);
        *status = rejoining.status;
        if (!error || rejoining.heard || outcome->state.headed)
            return error_advise(error_wrap(error, "cannot learn how the command ended"),
                                "it is not run again");
        error_destroy(error);
    }
    if (outcome->interrupted)
        return error_new("stopped before the command had started");
    console_notice("running the command without profiling");
    return plain_run(target, launch, status);
}
