#include "client/remote/request.h"

#include "client/remote/conversation.h"

#define DEADLINE_S 30

static void on_input(struct bufferevent *link, void *context)
{
    struct request *request = context;
    if (request->error || request->answer)
        return;
    do
        request->error = wire_take(&request->reader, bufferevent_get_input(link), &request->answer);
    while (request->answer && request->answer->kind_case == PB__MESSAGE__KIND_HELLO);
    if (request->error || request->answer)
        event_base_loopbreak(request->base);
}

static void on_link_end(struct bufferevent *link, short what, void *context)
{
    on_input(link, context);
    event_base_loopbreak(((struct request *)context)->base);
}

static struct error *converse(struct request *request, struct remote *remote,
                              const Pb__Message *question)
{
    struct bufferevent *link = remote_stream(remote);
    wire_put_hello(bufferevent_get_output(link));
    wire_put(bufferevent_get_output(link), question);
    bufferevent_setcb(link, on_input, NULL, on_link_end, request);
    bufferevent_enable(link, EV_READ | EV_WRITE);
    bufferevent_trigger(link, EV_READ, BEV_TRIG_DEFER_CALLBACKS);
    event_base_loopexit(request->base, &(struct timeval){.tv_sec = DEADLINE_S});
    event_base_dispatch(request->base);
    bufferevent_setcb(link, NULL, NULL, NULL, NULL);
    if (request->error || request->answer)
        return TAKE(request->error);
    const char *words = remote_last_words(remote);
    return error_new("the agent did not answer%s%s; check the link and the target, and try again",
                     *words ? ": " : "", words);
}

struct error *request_run(struct request *request, const struct remote_options *target,
                          const Pb__Message *question, Pb__Message__KindCase kind)
{
    request->base = event_base_new();
    if (!request->base)
        return error_new("cannot create an event loop");
    struct remote *remote = NULL;
    struct error *error = remote_open(request->base, target, &remote);
    if (!error)
        error = converse(request, remote, question);
    remote_close(remote);
    TRY(error);
    if (request->answer->kind_case == PB__MESSAGE__KIND_FAILURE)
        return error_new("%s", request->answer->failure->message);
    return request->answer->kind_case == kind
               ? NULL
               : error_new("the agent sent a message out of turn; " WRONG_AGENT_ADVICE);
}

void request_deinit(struct request *request)
{
    decoder_deinit(&request->reader.decoder);
    if (request->base)
        event_base_free(request->base);
}
