#include "agentd/session/errand.h"

#include "agentd/spool/reader.h"
#include "common/clock.h"

#include <errno.h>
#include <ftw.h>
#include <poll.h>

#define LIST_DEADLINE_NS (3 * NS_PER_S)
#define ORDER_DEADLINE_NS (10 * NS_PER_S)

struct call {
    const struct sighting *session;
    int socket;
    struct wire_reader reader;
    Pb__Session offline; /* what is known if it does not answer */
    struct spool_reader spool;
};

static void call_deinit(struct call *call)
{
    close_fd(&call->socket);
    decoder_deinit(&call->reader.decoder);
    spool_reader_deinit(&call->spool);
}

struct errand {
    sighting_list sessions;
    VEC(struct call) calls;
};

static void errand_deinit(struct errand *errand)
{
    VEC_FOREACH(session, &errand->sessions)
        free(session->name);
    VEC_FOREACH(call, &errand->calls)
        call_deinit(call);
    VEC_DEINIT(&errand->sessions);
    VEC_DEINIT(&errand->calls);
}

/* The standing sessions' directory stays open, since this process has just the one errand. */
static void find_sessions(const struct places *places, sighting_list *sessions)
{
    rendezvous_list(places->sessions, sessions);
    int standing = places_open_standing();
    if (standing >= 0)
        rendezvous_list(standing, sessions);
}

static int send_to(int directory, const char *name, const Pb__Message *message)
{
    int socket = rendezvous_connect(directory, name);
    if (socket < 0)
        return -1;
    struct evbuffer *request = evbuffer_new();
    wire_put_hello(request);
    wire_put(request, message);
    evbuffer_write(request, socket);
    evbuffer_free(request);
    return socket;
}

static struct call place_call(const struct sighting *session, const Pb__Control *order)
{
    struct call call = {.session = session, .socket = -1, .offline = PB__SESSION__INIT};
    call.offline.name = session->name;
    if (session->alive)
        call.socket = send_to(session->directory, session->name,
                              MESSAGE(CONTROL, .control = (Pb__Control *)order));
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

static Pb__Session *session_in(const Pb__Message *answer)
{
    return answer && answer->kind_case == PB__MESSAGE__KIND_SESSIONS &&
                   answer->sessions->n_sessions == 1
               ? answer->sessions->sessions[0]
               : NULL;
}

/* With no name, it is the only one that is alive, or has a spool; or else the only one at all. */
static struct error *choose(const sighting_list *sessions, const char *name, bool wants_spool,
                            struct sighting **chosen)
{
    if (!sessions->count)
        return error_new("this user has no session on the target; start one with `sonde record`, "
                         "or add --sudo if it was started so");
    size_t count = 0;
    *chosen = sessions->items;
    VEC_FOREACH(session, sessions) {
        bool fits = wants_spool ? session->spooled : session->alive;
        if ((*name ? strcmp(session->name, name) == 0 : fits) && !count++)
            *chosen = session;
    }
    if (*name ? count : count == 1 || sessions->count == 1)
        return NULL;
    struct error *error = *name ? error_new("there is no session called %s", name)
                                : error_new("there are %zu sessions", count ?: sessions->count);
    return error_advise(error, "give --session with a name from `sonde session list`, such as %s",
                        (*chosen)->name);
}

static uint64_t counted_bytes;

static int count_bytes(const char *path, const struct stat *status, int type, struct FTW *place)
{
    counted_bytes += type == FTW_F ? (uint64_t)status->st_size : 0;
    return 0;
}

static uint64_t spool_bytes(const struct sighting *session)
{
    AUTO_FREE char *spool = rendezvous_spool_name(session->name);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d/%s", session->directory, spool);
    counted_bytes = 0;
    nftw(path, count_bytes, 4, FTW_PHYS);
    return counted_bytes;
}

static void describe_remains(struct call *call)
{
    AUTO_CLOSE int spool = rendezvous_open_spool(call->session->directory, call->session->name);
    spool_reader_open(&call->spool, spool, SPOOL_LAST_PIECE);
    for (const Pb__Batch *batch; (batch = spool_reader_next(&call->spool));)
        call->offline.elapsed_us = batch->end_us;
    call->offline.state = call->spool.footer ? PB__SESSION_STATE__SESSION_STATE_FINISHED
                                             : PB__SESSION_STATE__SESSION_STATE_INTERRUPTED;
    if (call->spool.header) {
        call->offline.subject = call->spool.header->subject;
        call->offline.keep_us = call->spool.header->keep_us;
    }
}

static struct error *complete_call(struct call *call, Pb__Action action, uint64_t deadline_ns,
                                   Pb__Session **found)
{
    const struct sighting *session = call->session;
    const Pb__Message *answer = await_answer(call, deadline_ns);
    *found = session_in(answer) ?: &call->offline;
    (*found)->spool_bytes = spool_bytes(session);
    if (session_in(answer))
        return NULL;
    if (answer && answer->kind_case == PB__MESSAGE__KIND_FAILURE)
        return error_new("%s", answer->failure->message);
    bool alive = rendezvous_is_alive(session->directory, session->name);
    if (!alive)
        describe_remains(call);
    if (action == PB__ACTION__ACTION_LIST)
        return NULL;
    if (alive)
        return error_new("session %s does not answer; see whether its agent is stopped",
                         session->name);
    if (action == PB__ACTION__ACTION_REMOVE)
        rendezvous_remove_spool(session->directory, session->name);
    else if (action != PB__ACTION__ACTION_STOP)
        return error_new("session %s has ended; get its samples with `sonde session fetch`",
                         session->name);
    return NULL;
}

struct error *errand_run(const struct places *places, const Pb__Control *order,
                         struct evbuffer *output)
{
    AUTO(errand_deinit) struct errand errand = {0};
    bool lists = order->action == PB__ACTION__ACTION_LIST;
    bool removes = order->action == PB__ACTION__ACTION_REMOVE;
    find_sessions(places, &errand.sessions);
    struct sighting *chosen = NULL;
    if (*order->session || !lists)
        TRY(choose(&errand.sessions, order->session, removes, &chosen));
    if (removes && chosen->alive)
        return error_new("session %s is still running; end it with `sonde session stop` first",
                         chosen->name);
    VEC_FOREACH(session, &errand.sessions) {
        if (!chosen || session == chosen)
            VEC_PUSH(&errand.calls, place_call(session, order));
    }

    uint64_t deadline_ns = now_ns() + (lists ? LIST_DEADLINE_NS : ORDER_DEADLINE_NS);
    Pb__Sessions sessions = PB__SESSIONS__INIT;
    AUTO_FREE Pb__Session **found = xcalloc(errand.calls.count + 1, sizeof(*found));
    sessions.sessions = found;
    VEC_FOREACH(call, &errand.calls)
        TRY(complete_call(call, order->action, deadline_ns, &found[sessions.n_sessions++]));
    wire_put(output, MESSAGE(SESSIONS, .sessions = &sessions));
    return NULL;
}

struct error *errand_resume(const struct places *places, const Pb__Resume *resume, int *socket)
{
    TRY(wire_check_session_name(resume->session));
    *socket =
        send_to(places->sessions, resume->session, MESSAGE(RESUME, .resume = (Pb__Resume *)resume));
    if (*socket >= 0 || errno == EAGAIN) /* the link then ends, and the client tries again */
        return NULL;
    if (!rendezvous_has_remains(places->sessions, resume->session))
        return error_new("its session is no longer there; check the target, and record again");
    return error_new("its session has died; `sonde session fetch --session %s -o RESULT` adds what "
                     "it had spooled",
                     resume->session);
}

struct error *errand_find_spool(const struct places *places, const char *name,
                                struct sighting *found)
{
    AUTO(errand_deinit) struct errand errand = {0};
    find_sessions(places, &errand.sessions);
    struct sighting *chosen = NULL;
    TRY(choose(&errand.sessions, name, true, &chosen));
    if (!chosen->spooled)
        return error_new("session %s sends its samples to the `sonde record` that started it; only "
                         "one with --detach or --keep-last can be fetched",
                         chosen->name);
    *found = *chosen;
    chosen->name = NULL;
    return NULL;
}

bool errand_flush(struct sighting *session)
{
    Pb__Control order = PB__CONTROL__INIT;
    order.action = PB__ACTION__ACTION_FLUSH;
    AUTO(call_deinit) struct call call = place_call(session, &order);
    const Pb__Session *answer = session_in(await_answer(&call, now_ns() + LIST_DEADLINE_NS));
    session->alive = rendezvous_is_alive(session->directory, session->name);
    return !answer || !answer->identifying;
}
