#include "agentd/session/retrieval.h"

#include "agentd/serve/chunks.h"
#include "agentd/session/errand.h"
#include "agentd/session/keepsake.h"
#include "agentd/spool/reader.h"
#include "common/clock.h"

#include <sys/stat.h>

#define LINK_BACKLOG (256 * KIB)
#define CLIENT_DEADLINE_S 120
#define HEARTBEAT_S 1
/* Files that are still being copied are waited for this long. A later fetch gets the rest. */
#define PATIENCE_NS (25 * NS_PER_S)
#define FLUSH_RETRY_US 50000

struct retrieval {
    struct evbuffer *output;
    struct wire_reader messages;
    struct sighting session;
    int spool;
    struct spool_reader reader;
    struct chunks *chunks;
    uint64_t expected;
    bool keep; /* also if some batches could not be sent, which another result may want */
    bool drained, closing;
};

static void pump(struct retrieval *retrieval)
{
    while (!retrieval->drained && evbuffer_get_length(retrieval->output) < LINK_BACKLOG) {
        Pb__Batch *batch = spool_reader_next(&retrieval->reader);
        retrieval->drained = !batch;
        if (!batch) {
            keepsake_send(retrieval->spool, retrieval->output);
            wire_put(retrieval->output, MESSAGE(DRAINED, .drained = true));
        } else if (batch_follows(batch, &retrieval->expected)) {
            wire_put(retrieval->output, MESSAGE(BATCH, .batch = batch));
        } else {
            retrieval->keep = true;
        }
    }
}

/* A standing session may have been started again meanwhile, and have taken the name. */
static bool still_has_name(const struct retrieval *retrieval)
{
    AUTO_CLOSE int named =
        rendezvous_open_spool(retrieval->session.directory, retrieval->session.name);
    struct stat now, fetched;
    return fstat(named, &now) == 0 && fstat(retrieval->spool, &fetched) == 0 &&
           now.st_ino == fetched.st_ino;
}

static void finish(struct retrieval *retrieval, bool stored)
{
    const struct sighting *session = &retrieval->session;
    Pb__Footer footer = PB__FOOTER__INIT;
    if (retrieval->reader.footer) {
        footer.cost = retrieval->reader.footer->cost;
    } else {
        footer.ongoing = session->alive;
        footer.cut_short = !session->alive || !retrieval->reader.header->keep_us;
    }
    if (stored && retrieval->drained && !retrieval->keep && !session->alive &&
        still_has_name(retrieval))
        rendezvous_remove_spool(session->directory, session->name);
    wire_put(retrieval->output, MESSAGE(FOOTER, .footer = &footer));
    retrieval->closing = true;
}

static void on_input(struct bufferevent *link, void *context)
{
    struct retrieval *retrieval = context;
    while (!retrieval->closing) {
        const Pb__Message *message;
        struct error *error =
            wire_take(&retrieval->messages, bufferevent_get_input(link), &message);
        if (!error && !message)
            return;
        if (!error && message->kind_case == PB__MESSAGE__KIND_FETCH)
            error = chunks_answer(retrieval->chunks, message->fetch, -1, retrieval->spool);
        else if (!error && message->kind_case == PB__MESSAGE__KIND_FINISH)
            finish(retrieval, message->finish);
        if (error) {
            wire_put_failure(retrieval->output, error, 0);
            retrieval->closing = true;
        }
    }
}

static void on_link_end(struct bufferevent *link, short what, void *context)
{
    event_base_loopbreak(bufferevent_get_base(link));
}

static void on_output_empty(struct bufferevent *link, void *context)
{
    struct retrieval *retrieval = context;
    if (retrieval->closing)
        on_link_end(link, 0, context);
    else
        pump(retrieval);
}

static void on_second(int fd, short what, void *context)
{
    struct retrieval *retrieval = context;
    if (!retrieval->closing && !evbuffer_get_length(retrieval->output))
        wire_put(retrieval->output, MESSAGE(DRAINED, .drained = retrieval->drained));
}

static struct error *open_spool(struct retrieval *retrieval, const Pb__Retrieve *request)
{
    struct sighting *session = &retrieval->session;
    for (uint64_t end_ns = now_ns() + PATIENCE_NS; !errand_flush(session) && now_ns() < end_ns;)
        usleep(FLUSH_RETRY_US);
    retrieval->spool = rendezvous_open_spool(session->directory, session->name);
    spool_reader_open(&retrieval->reader, retrieval->spool, request->stored);
    const Pb__Header *header = retrieval->reader.header;
    if (!header)
        return error_new("session %s has nothing in its spool; see `sonde session list`",
                         session->name);
    if (request->start_unix_ns && request->start_unix_ns != header->start_unix_ns)
        return error_new("the result is of another recording than session %s; give -o a new name",
                         session->name);
    return NULL;
}

struct error *retrieval_start(struct bufferevent *link, const struct places *places,
                              const Pb__Retrieve *request, uint32_t *status)
{
    static struct retrieval retrieval;
    retrieval = (struct retrieval){.output = bufferevent_get_output(link),
                                   .messages.greeted = true,
                                   .expected = request->stored,
                                   .keep = request->keep};
    struct error *error = errand_find_spool(places, request->session, &retrieval.session);
    *status = error ? FAILURE_NO_SESSION : 0;
    TRY(error);
    TRY(open_spool(&retrieval, request));
    struct event_base *base = bufferevent_get_base(link);
    struct worker *worker;
    TRY(worker_start(base, &worker));
    retrieval.chunks = chunks_create(worker, places->own, retrieval.output);

    retrieval.reader.header->session = retrieval.session.name; /* it may have been set aside */
    wire_put(retrieval.output, MESSAGE(HEADER, .header = retrieval.reader.header));
    event_base_update_cache_time(base);
    bufferevent_set_timeouts(link, &(struct timeval){.tv_sec = CLIENT_DEADLINE_S}, NULL);
    bufferevent_setcb(link, on_input, on_output_empty, on_link_end, &retrieval);
    event_add(event_new(base, -1, EV_PERSIST, on_second, &retrieval),
              &(struct timeval){.tv_sec = HEARTBEAT_S});
    return NULL;
}
