#include "agentd/session/control.h"

#include "agentd/session/rendezvous.h"
#include "common/clock.h"

#define CALLER_DEADLINE_S 10
#define SUBJECT_LIMIT 200

struct caller {
    struct control *control;
    struct wire_reader reader;
};

struct error *control_obey(struct control *control, const Pb__Control *order)
{
    if (order->action == PB__ACTION__ACTION_STOP) {
        control->dismissed = true;
        control->stop(control->context);
    }
    if (order->action == PB__ACTION__ACTION_STOP || order->action == PB__ACTION__ACTION_LIST ||
        order->action == PB__ACTION__ACTION_FLUSH)
        return NULL;
    if (control->ended || !control->steering)
        return error_new("session %s is not sampling; see `sonde session list`",
                         control->name ?: "");
    if (order->action == PB__ACTION__ACTION_MARK) {
        AUTO_FREE char *text = xstrndup(order->text.data, MIN(order->text.len, MARK_LIMIT));
        steering_mark(control->steering, text);
        return NULL;
    }
    if (order->action != PB__ACTION__ACTION_PAUSE && order->action != PB__ACTION__ACTION_RESUME)
        return error_new("the session is of an older release, and cannot do that");
    if (control->resume) /* the user has taken over */
        event_del(control->resume);
    steering_pause(control->steering, order->action == PB__ACTION__ACTION_PAUSE);
    return NULL;
}

static void describe(const struct control *control, bool identifying, struct evbuffer *output)
{
    Pb__Session session = PB__SESSION__INIT, *only = &session;
    Pb__Sessions sessions = PB__SESSIONS__INIT;
    session.name = control->name;
    session.pid = (uint32_t)getpid();
    session.subject = bytes_of(control->subject);
    session.elapsed_us = (now_ns() - control->start_ns) / NS_PER_US;
    session.keep_us = control->keep_us;
    session.identifying = identifying;
    session.state = control->unlinked ? PB__SESSION_STATE__SESSION_STATE_UNLINKED
                    : control->ended  ? PB__SESSION_STATE__SESSION_STATE_FINISHING
                    : control->steering && steering_is_paused(control->steering)
                        ? PB__SESSION_STATE__SESSION_STATE_PAUSED
                        : PB__SESSION_STATE__SESSION_STATE_RECORDING;
    sessions.n_sessions = 1;
    sessions.sessions = &only;
    wire_put(output, MESSAGE(SESSIONS, .sessions = &sessions));
}

static struct error *answer(struct control *control, const Pb__Message *message,
                            struct evbuffer *output)
{
    if (message->kind_case != PB__MESSAGE__KIND_CONTROL)
        return error_new("the session got a message that it does not know");
    TRY(control_obey(control, message->control));
    bool flushes = message->control->action == PB__ACTION__ACTION_FLUSH;
    describe(control, flushes && control->flush(control->context), output);
    return NULL;
}

static void hang_up(struct bufferevent *connection, short what, void *context)
{
    struct caller *caller = context;
    decoder_deinit(&caller->reader.decoder);
    free(caller);
    bufferevent_free(connection);
}

static void on_request(struct bufferevent *connection, void *context)
{
    struct caller *caller = context;
    const Pb__Message *message;
    struct error *error;
    do
        error = wire_take(&caller->reader, bufferevent_get_input(connection), &message);
    while (message && message->kind_case == PB__MESSAGE__KIND_HELLO);
    if (!error && !message)
        return;
    struct control *control = caller->control;
    struct evbuffer *output = bufferevent_get_output(connection);
    if (!error && message->kind_case == PB__MESSAGE__KIND_RESUME) {
        /* The agent that passes this on has greeted the client. */
        error = control->adopt(control->context, message->resume, bufferevent_getfd(connection));
    } else {
        wire_put_hello(output);
        error = error ?: answer(control, message, output);
    }
    if (error)
        wire_put_failure(output, error, 0);
    /* The answer is small, and the session may be about to end, so it goes at once. */
    evbuffer_unfreeze(output, 1);
    evbuffer_write(output, bufferevent_getfd(connection));
    hang_up(connection, 0, caller);
}

static void on_caller(int listener, short what, void *context)
{
    struct control *control = context;
    int fd = rendezvous_accept(listener);
    if (fd < 0)
        return;
    struct caller *caller = NEW(struct caller);
    caller->control = control;
    struct bufferevent *connection =
        bufferevent_socket_new(control->base, fd, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_set_timeouts(connection, &(struct timeval){.tv_sec = CALLER_DEADLINE_S}, NULL);
    bufferevent_setcb(connection, on_request, NULL, hang_up, caller);
    bufferevent_enable(connection, EV_READ);
}

char *control_subject(const Pb__Start *start)
{
    struct evbuffer *text = evbuffer_new();
    for (size_t i = 0; start->launch && i < start->launch->n_arguments; i++) {
        evbuffer_add(text, " ", i > 0);
        evbuffer_add(text, start->launch->arguments[i].data, start->launch->arguments[i].len);
    }
    for (size_t i = 0; i < start->n_pids; i++)
        evbuffer_add_printf(text, "%s%u", i ? "," : "-p ", start->pids[i]);
    ProtobufCBinaryData value = start->name.len ? start->name : start->cgroup;
    if (value.len)
        evbuffer_add_printf(text, "--%s %.*s", start->name.len ? "name" : "cgroup", (int)value.len,
                            (const char *)value.data);
    if (start->system)
        evbuffer_add_printf(text, "-a");
    char *subject = xcalloc(SUBJECT_LIMIT + 1, 1);
    evbuffer_remove(text, subject, SUBJECT_LIMIT);
    evbuffer_free(text);
    return subject;
}

struct error *control_listen(struct control *control, const Pb__Start *start)
{
    control->start_ns = now_ns();
    control->subject = control_subject(start);
    if (start->snapshot || control->directory < 0)
        return NULL;
    AUTO_FREE char *name = *start->session ? xstrdup(start->session) : xasprintf("%d", getpid());
    int listener = -1;
    struct error *error = rendezvous_listen(control->directory, name, &listener);
    if (error && (*start->session || start->detach || start->keep_us))
        return error;
    error_destroy(error);
    control->keep_us = start->keep_us;
    if (listener < 0)
        return NULL;
    control->name = TAKE(name);
    control->listening =
        event_new(control->base, listener, EV_READ | EV_PERSIST, on_caller, control);
    event_add(control->listening, NULL);
    return NULL;
}

static void on_bell(int fd, short what, void *context)
{
    struct control *control = context;
    if (control->ended)
        event_del(event_base_get_running_event(control->base));
    else
        steering_attend(control->steering);
}

static void on_resume(int fd, short what, void *context)
{
    struct control *control = context;
    if (!control->ended)
        steering_pause(control->steering, false);
}

void control_begin(struct control *control, struct steering *steering, const Pb__Start *start)
{
    control->steering = steering;
    event_add(
        event_new(control->base, steering_fd(steering), EV_READ | EV_PERSIST, on_bell, control),
        NULL);
    if (start->paused)
        steering_rest(steering);
    if (start->resume_after_us) {
        struct timeval delay = timeval_from_ns(start->resume_after_us * NS_PER_US);
        control->resume = evtimer_new(control->base, on_resume, control);
        event_add(control->resume, &delay);
    }
}

void control_close(struct control *control)
{
    if (control->listening) {
        event_free(TAKE(control->listening));
        rendezvous_leave(control->directory, control->name);
    }
    if (control->steering)
        steering_close(control->steering);
}
