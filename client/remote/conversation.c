#include "client/remote/conversation.h"

#include "common/clock.h"
#include "common/tether.h"

#include <glib.h>
#include <poll.h>

/* The agent speaks often once it has attached, which can take a while on a large host. */
#define START_LIMIT_S 40
/* An agent waits for its answers long before this many have piled up. */
#define MOST_UNSENT (8 * MIB)
#define FIRST_RETRY_MS 250
#define LONGEST_RETRY_MS 4000
#define LEAVE_WAIT_NS (500 * NS_PER_MS)

enum standing {
    STANDING_LINKED,
    STANDING_DIALLING,
    STANDING_RESUMING, /* there is a link, and the session has yet to answer on it */
};

struct conversation {
    struct remote *remote;
    struct conversation_hooks hooks;
    struct wire_reader reader;
    struct tether tether;
    struct event *watchdog;
    enum standing standing;
    bool settled, ended;
    unsigned silent_s, lost_s, retry_ms;
    uint64_t linger_us, own_bytes;
    Pb__Resume resume;
    char *cause;            /* why the link was lost */
    struct error *obstacle; /* why the last attempt failed */
};

struct evbuffer *conversation_link(struct conversation *conversation)
{
    return bufferevent_get_output(remote_stream(conversation->remote));
}

struct evbuffer *conversation_tether(struct conversation *conversation)
{
    return conversation->tether.output;
}

size_t conversation_send(struct conversation *conversation, const Pb__Message *message)
{
    return conversation->standing == STANDING_LINKED
               ? wire_put(conversation_link(conversation), message)
               : 0;
}

void conversation_acknowledge(struct conversation *conversation, uint64_t stored)
{
    conversation->resume.stored = stored;
    conversation->own_bytes += conversation_send(conversation, MESSAGE(ACK, .ack = stored));
}

uint64_t conversation_own_bytes(const struct conversation *conversation)
{
    return conversation->own_bytes;
}

void conversation_end(struct conversation *conversation)
{
    conversation->ended = true;
    event_del(conversation->watchdog);
    remote_cancel(conversation->remote);
    if (remote_stream(conversation->remote))
        bufferevent_setcb(remote_stream(conversation->remote), NULL, NULL, NULL, NULL);
}

static void give_up(struct conversation *conversation, struct error *error, bool link_ended)
{
    conversation_end(conversation);
    conversation->hooks.over(conversation->hooks.context, error, link_ended);
}

static struct error *take_answer(struct conversation *conversation, const Pb__Message *message)
{
    if (message->kind_case == PB__MESSAGE__KIND_FAILURE)
        return error_new("%s, and %s", conversation->cause, message->failure->message);
    if (message->kind_case != PB__MESSAGE__KIND_RESUMED)
        return error_new("the agent sent a message out of turn");
    TRY(tether_connect(&conversation->tether, conversation_link(conversation), message->resumed));
    conversation->standing = STANDING_LINKED;
    conversation->hooks.back(conversation->hooks.context);
    return NULL;
}

static struct error *take(struct conversation *conversation, const Pb__Message *message)
{
    size_t size = conversation->reader.size;
    bool is_own = message->kind_case == PB__MESSAGE__KIND_HELLO ||
                  message->kind_case == PB__MESSAGE__KIND_RECEIVED;
    if (conversation->standing == STANDING_RESUMING && !is_own)
        return take_answer(conversation, message);
    TRY(tether_note(&conversation->tether, message, size));
    if (is_own)
        conversation->own_bytes += size;
    else
        TRY(conversation->hooks.message(conversation->hooks.context, message, size));
    return conversation->ended || evbuffer_get_length(conversation_link(conversation)) < MOST_UNSENT
               ? NULL
               : error_new("the agent does not read what is sent to it");
}

/* A failure, an event's name and a system call have their own advice. The rest is a wrong message.
 */
static struct error *advise(struct error *error, const Pb__Message *message)
{
    bool has_advice = !error || error->code || message->kind_case == PB__MESSAGE__KIND_FAILURE ||
                      message->kind_case == PB__MESSAGE__KIND_LOOKUP;
    return has_advice ? error : error_advise(error, WRONG_AGENT_ADVICE);
}

static void on_input(struct bufferevent *link, void *context)
{
    struct conversation *conversation = context;
    conversation->silent_s = 0;
    for (const Pb__Message *message = NULL; !conversation->ended;) {
        struct error *error =
            wire_take(&conversation->reader, bufferevent_get_input(link), &message);
        if (!error && !message)
            break;
        error = error ?: advise(take(conversation, message), message);
        if (error)
            give_up(conversation, error, false);
    }
    if (!conversation->ended && conversation->standing == STANDING_LINKED)
        conversation->hooks.lull(conversation->hooks.context);
}

static void on_reopened(void *context, struct error *error);

static void dial(struct conversation *conversation)
{
    conversation->standing = STANDING_DIALLING;
    remote_reopen(conversation->remote, conversation->retry_ms, on_reopened, conversation);
    conversation->retry_ms = CLAMP(conversation->retry_ms * 2, FIRST_RETRY_MS, LONGEST_RETRY_MS);
}

static void lose_link(struct conversation *conversation, const char *what)
{
    if (conversation->standing == STANDING_RESUMING) {
        dial(conversation);
        return;
    }
    const char *words = remote_last_words(conversation->remote);
    g_free(conversation->cause);
    conversation->cause = *words ? g_strdup_printf("%s (%s)", what, words) : g_strdup(what);
    if (!conversation->linger_us) {
        give_up(conversation,
                error_new("%s; check the link and the target, and try again", conversation->cause),
                true);
        return;
    }
    tether_disconnect(&conversation->tether);
    conversation->lost_s = conversation->retry_ms = 0;
    error_destroy(TAKE(conversation->obstacle));
    conversation->hooks.lost(conversation->hooks.context, conversation->cause);
    dial(conversation);
}

static void on_link_end(struct bufferevent *link, short what, void *context)
{
    struct conversation *conversation = context;
    on_input(link, conversation);
    if (!conversation->ended)
        lose_link(conversation, "the connection to the agent ended early");
}

static void greet(struct conversation *conversation)
{
    struct bufferevent *link = remote_stream(conversation->remote);
    conversation->reader.greeted = false;
    conversation->silent_s = 0;
    conversation->own_bytes += wire_put_hello(bufferevent_get_output(link));
    bufferevent_setcb(link, on_input, NULL, on_link_end, conversation);
    bufferevent_enable(link, EV_READ | EV_WRITE);
    bufferevent_trigger(link, EV_READ, BEV_TRIG_DEFER_CALLBACKS);
}

static void on_reopened(void *context, struct error *error)
{
    struct conversation *conversation = context;
    error_destroy(conversation->obstacle);
    conversation->obstacle = error;
    if (error) {
        dial(conversation);
        return;
    }
    greet(conversation);
    conversation->standing = STANDING_RESUMING;
    conversation->resume.attempt++;
    conversation->resume.received = conversation->tether.received;
    conversation->own_bytes +=
        wire_put(conversation_link(conversation), MESSAGE(RESUME, .resume = &conversation->resume));
}

/* It counts its own turns, so that time for which this process was stopped is not held against the
 * agent. */
static void on_second(int fd, short what, void *context)
{
    struct conversation *conversation = context;
    unsigned limit = conversation->settled ? SILENCE_LIMIT_S : START_LIMIT_S;
    if (conversation->standing != STANDING_LINKED &&
        conversation->lost_s++ * UINT64_C(1000000) >= conversation->linger_us) {
        give_up(conversation,
                error_new("%s, and there was no way back within --linger: %s", conversation->cause,
                          conversation->obstacle ? conversation->obstacle->message
                                                 : "no answer; check the link and the target"),
                true);
    } else if (conversation->standing != STANDING_DIALLING && ++conversation->silent_s >= limit) {
        g_autofree char *what_happened =
            g_strdup_printf("the agent has been silent for %u s", limit);
        lose_link(conversation, what_happened);
    }
}

struct conversation *conversation_start(struct event_base *base, struct remote *remote,
                                        const struct conversation_hooks *hooks)
{
    struct conversation *conversation = NEW(struct conversation);
    *conversation =
        (struct conversation){.remote = remote,
                              .hooks = *hooks,
                              .watchdog = event_new(base, -1, EV_PERSIST, on_second, conversation),
                              .resume = PB__RESUME__INIT};
    conversation->resume.session = NULL;
    tether_init(&conversation->tether);
    event_add(conversation->watchdog, &(struct timeval){.tv_sec = 1});
    greet(conversation);
    return conversation;
}

void conversation_settle(struct conversation *conversation, const Pb__Header *header,
                         uint64_t linger_us)
{
    conversation->settled = true;
    conversation->linger_us = *header->session ? linger_us : 0;
    conversation->resume.session = g_strndup(header->session, SESSION_NAME_LIMIT);
    conversation->resume.start_unix_ns = header->start_unix_ns;
    error_destroy(tether_connect(&conversation->tether, conversation_link(conversation), 0));
}

void conversation_last(struct conversation *conversation)
{
    conversation->linger_us = 0;
}

/* The agent's closing of the stream shows that the message has got there. */
static void leave(struct conversation *conversation)
{
    struct evbuffer *output = conversation_link(conversation);
    struct pollfd link = {bufferevent_getfd(remote_stream(conversation->remote)), 0, 0};
    wire_put(output, MESSAGE(LEAVE, .leave = true));
    evbuffer_unfreeze(output, 1);
    char ignored[64 * KIB];
    for (uint64_t end_ns = now_ns() + LEAVE_WAIT_NS, now; (now = now_ns()) < end_ns;) {
        link.events = (short)(POLLIN | (evbuffer_get_length(output) ? POLLOUT : 0));
        poll(&link, 1, (int)((end_ns - now) / NS_PER_MS) + 1);
        if ((link.revents & POLLOUT && evbuffer_write(output, link.fd) < 0) ||
            (link.revents & ~POLLOUT && read(link.fd, ignored, sizeof(ignored)) <= 0))
            return;
    }
}

void conversation_destroy(struct conversation *conversation)
{
    conversation_end(conversation);
    if (remote_stream(conversation->remote) && (conversation->linger_us || !conversation->settled))
        leave(conversation);
    event_free(conversation->watchdog);
    tether_deinit(&conversation->tether);
    decoder_deinit(&conversation->reader.decoder);
    error_destroy(conversation->obstacle);
    g_free(conversation->resume.session);
    g_free(conversation->cause);
    free(conversation);
}
