#include "agentd/session/errand.h"

#include "agentd/session/rendezvous.h"
#include "common/clock.h"

#include <poll.h>

#define LIST_DEADLINE_NS (3 * NS_PER_S)
#define ORDER_DEADLINE_NS (10 * NS_PER_S)

struct call {
    int socket;
    struct wire_reader reader;
    Pb__Session silent;
};

struct errand {
    name_list names;
    VEC(struct call) calls;
};

static void errand_deinit(struct errand *errand)
{
    VEC_FOREACH(name, &errand->names)
        free(*name);
    VEC_FOREACH(call, &errand->calls) {
        close_fd(&call->socket);
        decoder_deinit(&call->reader.decoder);
    }
    VEC_DEINIT(&errand->names);
    VEC_DEINIT(&errand->calls);
}

static struct call place_call(int directory, char *name, const Pb__Control *order)
{
    struct call call = {.socket = rendezvous_connect(directory, name), .silent = PB__SESSION__INIT};
    call.silent.name = name;
    struct evbuffer *request = evbuffer_new();
    wire_put_hello(request);
    wire_put(request, MESSAGE(CONTROL, .control = (Pb__Control *)order));
    evbuffer_write(request, call.socket);
    evbuffer_free(request);
    return call;
}

/* NULL if none came in time. */
static const Pb__Message *await_answer(struct call *call, uint64_t deadline_ns)
{
    struct evbuffer *input = evbuffer_new();
    struct pollfd readable = {call->socket, POLLIN, 0};
    while (call->socket >= 0 &&
           poll(&readable, 1, (int)((deadline_ns - MIN(deadline_ns, now_ns())) / NS_PER_MS)) > 0 &&
           evbuffer_read(input, call->socket, -1) > 0 && now_ns() < deadline_ns + NS_PER_S)
        continue;
    const Pb__Message *message;
    do
        error_destroy(wire_take(&call->reader, input, &message));
    while (message && message->kind_case == PB__MESSAGE__KIND_HELLO);
    evbuffer_free(input);
    return message;
}

static struct error *refuse_choice(const name_list *names, const char *wanted)
{
    if (!names->count)
        return error_new("this user has no session running on the target; start one with `sonde "
                         "record`, or add --sudo if it was started so");
    struct error *error = *wanted ? error_new("there is no session called %s", wanted)
                                  : error_new("%zu sessions are running", names->count);
    return error_advise(error, "give --session with a name from `sonde session list`, such as %s",
                        names->items[0]);
}

struct error *errand_run(int directory, const Pb__Control *order, struct evbuffer *output)
{
    AUTO(errand_deinit) struct errand errand = {0};
    bool lists = order->action == PB__ACTION__ACTION_LIST, named = *order->session;
    rendezvous_list(directory, &errand.names);
    VEC_FOREACH(name, &errand.names) {
        if (named ? strcmp(*name, order->session) == 0 : lists || errand.names.count == 1)
            VEC_PUSH(&errand.calls, place_call(directory, *name, order));
    }
    if (!errand.calls.count && (named || !lists))
        return refuse_choice(&errand.names, order->session);

    uint64_t deadline_ns = now_ns() + (lists ? LIST_DEADLINE_NS : ORDER_DEADLINE_NS);
    Pb__Sessions sessions = PB__SESSIONS__INIT;
    AUTO_FREE Pb__Session **found = xcalloc(errand.calls.count + 1, sizeof(*found));
    sessions.sessions = found;
    VEC_FOREACH(call, &errand.calls) {
        const Pb__Message *answer = await_answer(call, deadline_ns);
        bool good = answer && answer->kind_case == PB__MESSAGE__KIND_SESSIONS &&
                    answer->sessions->n_sessions == 1;
        if (!good && !lists)
            return answer && answer->kind_case == PB__MESSAGE__KIND_FAILURE
                       ? error_new("%s", answer->failure->message)
                       : error_new("session %s does not answer; see whether its agent is stopped",
                                   call->silent.name);
        found[sessions.n_sessions++] = good ? answer->sessions->sessions[0] : &call->silent;
    }
    wire_put(output, MESSAGE(SESSIONS, .sessions = &sessions));
    return NULL;
}
