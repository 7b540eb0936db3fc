#include "common/tether.h"

#define CONFIRM_EVERY (64 * KIB)
/* The streams' windows keep an honest peer far below this. */
#define MOST_KEPT (16 * MIB)

static void copy_to_link(struct tether *tether, struct evbuffer *from)
{
    if (tether->link)
        evbuffer_add(tether->link, evbuffer_pullup(from, -1), evbuffer_get_length(from));
}

static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *context)
{
    struct tether *tether = context;
    if (!change->n_added)
        return;
    copy_to_link(tether, output);
    evbuffer_add_buffer(tether->kept, output);
}

void tether_init(struct tether *tether)
{
    *tether = (struct tether){.output = evbuffer_new(), .kept = evbuffer_new()};
    evbuffer_add_cb(tether->output, on_output, tether);
}

void tether_deinit(struct tether *tether)
{
    evbuffer_free(tether->output);
    evbuffer_free(tether->kept);
}

static struct error *forget(struct tether *tether, uint64_t arrived)
{
    if (arrived < tether->kept_from ||
        arrived - tether->kept_from > evbuffer_get_length(tether->kept))
        return error_new("the other end has lost its place in the conversation");
    evbuffer_drain(tether->kept, arrived - tether->kept_from);
    tether->kept_from = arrived;
    return NULL;
}

struct error *tether_connect(struct tether *tether, struct evbuffer *link, uint64_t arrived)
{
    TRY(forget(tether, arrived));
    tether->link = link;
    copy_to_link(tether, tether->kept);
    return NULL;
}

void tether_disconnect(struct tether *tether)
{
    tether->link = NULL;
}

struct error *tether_note(struct tether *tether, const Pb__Message *message, size_t size)
{
    if (evbuffer_get_length(tether->kept) > MOST_KEPT)
        return error_new("the other end does not confirm what is sent to it");
    switch (message->kind_case) {
    case PB__MESSAGE__KIND_RECEIVED:
        return forget(tether, message->received);
    case PB__MESSAGE__KIND_DATA:
    case PB__MESSAGE__KIND_CREDIT:
    case PB__MESSAGE__KIND_EXIT:
    case PB__MESSAGE__KIND_STOP:
    case PB__MESSAGE__KIND_SIGNAL:
    case PB__MESSAGE__KIND_RESIZE:
    case PB__MESSAGE__KIND_CONTROL:
        tether->received += size;
        break;
    default:
        return NULL;
    }
    /* A Credit is a few bytes, in a buffer of its own. */
    bool due = tether->received - tether->confirmed >=
               (message->kind_case == PB__MESSAGE__KIND_DATA ? CONFIRM_EVERY : KIB);
    if (due && tether->link) {
        wire_put(tether->link, MESSAGE(RECEIVED, .received = tether->received));
        tether->confirmed = tether->received;
    }
    return NULL;
}
