/*
 * The messages of one recording, over as many links as it takes. It notices a dead link, opens
 * another, and resumes the agent's session there.
 */
#pragma once

#include "client/remote/remote.h"
#include "common/wire.h"

#define WRONG_AGENT_ADVICE "check that nothing but this release's agent answers there"

struct conversation_hooks {
    void *context;
    /* Each message but those about the link itself. An error ends the conversation. */
    struct error *(*message)(void *context, const Pb__Message *message, size_t size);
    void (*lull)(void *context); /* all that has arrived has been taken */
    void (*lost)(void *context, const char *cause);
    void (*back)(void *context); /* conversation_link() is a new one */
    /* It owns the error. Nothing is called after it. */
    void (*over)(void *context, struct error *error, bool link_ended);
};

/* Greets the agent. */
struct conversation *conversation_start(struct event_base *base, struct remote *remote,
                                        const struct conversation_hooks *hooks);
/* The header has come: lasting messages start to go, and a link that drops is resumed. */
void conversation_settle(struct conversation *conversation, const Pb__Header *header,
                         uint64_t linger_us);
/* From now on a link that drops is not resumed. */
void conversation_last(struct conversation *conversation);
/* No hook is called any more. */
void conversation_end(struct conversation *conversation);
/* Tells an agent that would wait for the client not to. */
void conversation_destroy(struct conversation *conversation);

/* Only for use in the hooks `message`, `lull` and `back`, or before the loop runs. */
struct evbuffer *conversation_link(struct conversation *conversation);
/* Where lasting messages go: see common/tether.h. */
struct evbuffer *conversation_tether(struct conversation *conversation);
/* Returns its size, or 0 if there is no link to send it on. */
size_t conversation_send(struct conversation *conversation, const Pb__Message *message);
/* That many batches are stored. It is also the client's heartbeat. */
void conversation_acknowledge(struct conversation *conversation, uint64_t stored);
/* Of its own messages, and of the agent's that reach no hook. */
uint64_t conversation_own_bytes(const struct conversation *conversation);
