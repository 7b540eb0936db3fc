/* A session's end of the link: the client's messages, and what happens when the link drops. */
#include "agentd/session/errand.h"
#include "agentd/session/retrieval.h"
#include "agentd/session/self.h"
#include "agentd/session/state.h"

#include <fcntl.h>
#include <sys/socket.h>

/* For a client that cannot come back. It answers every batch, but may have been suspended. */
#define CLIENT_DEADLINE_NS (120 * NS_PER_S)

void dialogue_fail(struct session *session, struct error *error, uint32_t status)
{
    session->phase = PHASE_CLOSING;
    if (session->linked) {
        wire_put_failure(session->output, error, status);
    } else {
        session->error = error;
        event_base_loopbreak(session->base);
    }
}

static void empty(struct evbuffer *buffer)
{
    evbuffer_unfreeze(buffer, 1);
    evbuffer_drain(buffer, SIZE_MAX);
}

/* The session goes on without the relay, and lets it and its sshd end. */
static void unlink_client(struct session *session)
{
    if (!session->linked)
        return;
    int socket = bufferevent_getfd(session->link);
    bufferevent_disable(session->link, EV_READ | EV_WRITE);
    bufferevent_setfd(session->link, -1);
    (void)!write(session->farewell, "", 1);
    close_fd(&session->farewell);
    self_nullify(STDERR_FILENO);
    shutdown(socket, SHUT_RDWR); /* the engine's helpers may have it too */
    close(socket);
    session->linked = false;
    tether_disconnect(&session->tether);
    chunks_cancel(session->chunks);
}

static void set_lost(struct session *session, bool lost)
{
    if (lost == !!session->lost_ns)
        return;
    session->lost_ns = lost ? now_ns() : 0;
    session->control.unlinked = lost;
    course_route(session);
}

static void on_link_end(struct bufferevent *link, short what, void *context)
{
    struct session *session = context;
    bool begun = session->phase != PHASE_WAITING && session->phase != PHASE_CLOSING;
    if (!begun || !(session->detached || session->linger_ns)) {
        event_base_loopbreak(session->base);
        return;
    }
    unlink_client(session);
    set_lost(session, !session->detached);
    course_route(session);
    course_advance(session);
}

/* Ticks are counted, so that time for which the agent was stopped is not held against the client.
 */
void dialogue_tick(struct session *session)
{
    if (session->detached && !session->linked)
        return;
    session->silent_ns += session->tick_ns;
    /* The link stays open, for a client that was only suspended. */
    if (session->linger_ns && session->silent_ns > SILENCE_LIMIT_S * NS_PER_S)
        set_lost(session, true);
    if (session->lost_ns ? now_ns() - session->lost_ns > session->linger_ns
                         : session->silent_ns > CLIENT_DEADLINE_NS)
        event_base_loopbreak(session->base);
}

static void link_client(struct session *session, int socket)
{
    evutil_make_socket_nonblocking(socket);
    bufferevent_setfd(session->link, socket);
    bufferevent_enable(session->link, EV_READ | EV_WRITE);
    session->linked = true;
    session->silent_ns = 0;
}

struct error *dialogue_adopt(void *context, const Pb__Resume *resume, int connection)
{
    struct session *session = context;
    if (resume->start_unix_ns != session->start_unix_ns || session->detached ||
        session->phase == PHASE_CLOSING || resume->attempt <= session->attempt)
        return error_new("the session on the target is no longer this recording's");
    int socket = fcntl(connection, F_DUPFD_CLOEXEC, 0);
    if (socket < 0)
        return error_errno("the agent cannot take the new connection");
    session->attempt = resume->attempt;
    unlink_client(session);
    empty(bufferevent_get_input(session->link));
    empty(session->output);
    link_client(session, socket);
    wire_put(session->output, MESSAGE(RESUMED, .resumed = session->tether.received));
    struct error *error = tether_connect(&session->tether, session->output, resume->received);
    if (error) {
        dialogue_fail(session, error, 0);
        return NULL;
    }
    outbox_rewind(session->outbox, resume->stored);
    if (session->phase == PHASE_DRAINED)
        session->phase = PHASE_SENDING;
    set_lost(session, false);
    course_route(session);
    course_advance(session);
    return NULL;
}

static void finish(struct session *session)
{
    Pb__Footer footer;
    course_footer(session, &footer, &(Pb__Cost){0});
    if (session->spool)
        spool_discard(TAKE(session->spool));
    control_close(&session->control);
    keeper_dismiss(&session->launch.keeper);
    wire_put(session->output, MESSAGE(FOOTER, .footer = &footer));
    session->phase = PHASE_CLOSING;
}

static struct error *take_request(struct session *session, const Pb__Message *message,
                                  uint32_t *status)
{
    switch (message->kind_case) {
    case PB__MESSAGE__KIND_START:
        if (!message->start->retrieve)
            return session_begin(session, message->start, status);
        event_del(session->tick);
        return retrieval_start(session->link, &session->places, message->start->retrieve, status);
    case PB__MESSAGE__KIND_CONTROL:
        session->phase = PHASE_CLOSING;
        return errand_run(&session->places, message->control, session->output);
    case PB__MESSAGE__KIND_RESUME:
        session->phase = PHASE_CLOSING;
        bufferevent_trigger(session->link, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
        return errand_resume(&session->places, message->resume, &session->onward);
    case PB__MESSAGE__KIND_REJOIN:
        session->phase = PHASE_CLOSING;
        bufferevent_trigger(session->link, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
        return keeper_connect(message->rejoin, &session->onward);
    default:
        return error_new("the client sent a message out of turn");
    }
}

static struct error *take_order(struct session *session, const Pb__Message *message)
{
    TRY(tether_note(&session->tether, message, session->reader.size));
    switch (message->kind_case) {
    case PB__MESSAGE__KIND_RECEIVED:
        return NULL;
    case PB__MESSAGE__KIND_STOP:
        course_stop(session);
        return NULL;
    case PB__MESSAGE__KIND_CONTROL: /* a key that came too late is no failure */
        error_destroy(control_obey(&session->control, message->control));
        return NULL;
    case PB__MESSAGE__KIND_ACK:
        outbox_acknowledge(session->outbox, message->ack);
        return NULL;
    case PB__MESSAGE__KIND_FETCH:
        return chunks_answer(session->chunks, message->fetch,
                             archive_open(session->archive, message->fetch->file),
                             session->spool ? spool_directory(session->spool) : -1);
    case PB__MESSAGE__KIND_RELEASE:
        archive_release(session->archive, message->release);
        return NULL;
    case PB__MESSAGE__KIND_CREDIT:
        if (message->credit->closed)
            keeper_close_output(&session->launch.keeper, message->credit->channel);
        return channels_handle(session->channels, message);
    case PB__MESSAGE__KIND_DATA:
        return channels_handle(session->channels, message);
    case PB__MESSAGE__KIND_SIGNAL:
        launch_signal(&session->launch, (int)message->signal);
        return NULL;
    case PB__MESSAGE__KIND_RESIZE:
        launch_resize(&session->launch, message->resize);
        return NULL;
    case PB__MESSAGE__KIND_FINISH:
        finish(session);
        return NULL;
    default:
        return error_new("the client sent a message out of turn");
    }
}

static struct error *handle(struct session *session, const Pb__Message *message, uint32_t *status)
{
    if (message->kind_case == PB__MESSAGE__KIND_HELLO)
        return NULL;
    if (message->kind_case == PB__MESSAGE__KIND_LEAVE) {
        session->linger_ns = 0;
        on_link_end(session->link, BEV_EVENT_EOF, session);
        return NULL;
    }
    return session->phase == PHASE_WAITING ? take_request(session, message, status)
                                           : take_order(session, message);
}

static void on_input(struct bufferevent *link, void *context)
{
    struct session *session = context;
    session->silent_ns = 0;
    set_lost(session, false);
    while (session->phase != PHASE_CLOSING && session->linked) {
        const Pb__Message *message;
        uint32_t status = 0;
        struct error *error = wire_take(&session->reader, bufferevent_get_input(link), &message);
        if (!error && !message)
            return;
        if (!error)
            error = handle(session, message, &status);
        if (error)
            dialogue_fail(session, error, status);
        else if (message->kind_case == PB__MESSAGE__KIND_START && message->start->retrieve)
            return; /* the link is the retrieval's now */
    }
    bufferevent_disable(link, EV_READ);
}

static void on_output_empty(struct bufferevent *link, void *context)
{
    struct session *session = context;
    if (evbuffer_get_length(session->output))
        return;
    if (session->phase == PHASE_CLOSING) {
        event_base_loopbreak(session->base);
    } else if (session->phase != PHASE_WAITING && session->detached) {
        on_link_end(link, BEV_EVENT_EOF, session);
    } else if (session->outbox) {
        outbox_pump(session->outbox);
        course_advance(session);
    }
}

void dialogue_open(struct session *session, int socket)
{
    tether_init(&session->tether);
    session->link = bufferevent_socket_new(session->base, -1, 0);
    session->output = bufferevent_get_output(session->link);
    bufferevent_disable(session->link, EV_WRITE);
    bufferevent_set_max_single_write(session->link, FETCH_LIMIT);
    bufferevent_setcb(session->link, on_input, on_output_empty, on_link_end, session);
    if (socket < 0)
        return;
    link_client(session, socket);
    wire_put_hello(session->output);
}
