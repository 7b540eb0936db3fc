#include "client/store/recorder.h"

#include "client/remote/event_tables.h"
#include "common/journal.h"

#include <glib.h>

/* The agent speaks twice a second once it has attached, which can take a while on a large host. */
#define SILENCE_LIMIT_S 15
#define START_LIMIT_S 40
/* An agent waits for its answers long before this many have piled up. */
#define MOST_UNSENT (8 * MIB)

struct recorder {
    struct remote *remote;
    struct recorder_hooks hooks;
    struct evbuffer *output;
    struct wire_reader reader;
    struct fetcher *fetcher;
    struct channels *channels; /* NULL for an attach */
    struct event *watchdog;
    unsigned silent_s;

    const Pb__Start *start;
    bool looked_up;
    uint32_t stream;
    int journal;
    uint64_t batches;
    Pb__Footer totals;
    struct recording state;
    /* Why nothing more can be stored. A launched command is still seen to its end. */
    struct error *store_error;
    bool drained, finishing, ended;
};

static void send_message(struct recorder *recorder, const Pb__Message *message)
{
    recorder->totals.stream_bytes += wire_put(recorder->output, message);
}

static void end(struct recorder *recorder, struct error *error)
{
    if (recorder->store_error) {
        error_destroy(error);
        error = TAKE(recorder->store_error);
        recorder->state.exited &= recorder->state.begun; /* or its status would pass for Sonde's */
    }
    recorder->ended = true;
    event_del(recorder->watchdog);
    bufferevent_setcb(remote_stream(recorder->remote), NULL, NULL, NULL, NULL);
    recorder->hooks.ended(recorder->hooks.context, error);
}

void recorder_stop(struct recorder *recorder, int signal)
{
    recorder->totals.interrupted = true;
    Pb__Stop stop = PB__STOP__INIT;
    send_message(recorder, MESSAGE(STOP, .stop = &stop));
    if (signal && recorder->channels)
        send_message(recorder, MESSAGE(SIGNAL, .signal = (uint32_t)signal));
}

void recorder_control(struct recorder *recorder, Pb__Control *order)
{
    send_message(recorder, MESSAGE(CONTROL, .control = order));
}

void recorder_resize(struct recorder *recorder, Pb__TerminalSize *size)
{
    send_message(recorder, MESSAGE(RESIZE, .resize = size));
}

static void note_store_error(struct recorder *recorder, struct error *error)
{
    if (!error)
        return;
    recorder->store_error =
        error->code ? error_advise(error, "make room, or give -o a path on another disk") : error;
    recorder_stop(recorder, 0);
}

static void append(struct recorder *recorder, const Pb__Entry *entry)
{
    if (!recorder->store_error && !recorder->start->count_only)
        note_store_error(recorder, journal_append(recorder->journal, entry));
}

#define ENTRY(kind, ...)                                                                           \
    (&(Pb__Entry){.base = PROTOBUF_C_MESSAGE_INIT(&pb__entry__descriptor),                         \
                  .kind_case = PB__ENTRY__KIND_##kind,                                             \
                  __VA_ARGS__})

static void take_header(struct recorder *recorder, Pb__Header *header)
{
    append(recorder, ENTRY(HEADER, .header = header));
    recorder->state.sampling = true;
    recorder->state.begun = !recorder->store_error;
    for (size_t i = 0; i < header->n_notices; i++)
        recorder->hooks.notice(recorder->hooks.context, header->notices[i]);
    recorder->hooks.begun(recorder->hooks.context, header, recorder->channels);
}

static struct error *take_batch(struct recorder *recorder, Pb__Batch *batch)
{
    if (batch->stream != recorder->stream || batch->sequence != recorder->batches)
        return error_new("the agent sent a batch out of order");
    if (recorder->start->count_only && batch->n_files)
        return error_new("the agent offered files that were not asked for");
    if (recorder->start->count_only && batch->totals && !recorder->state.totals)
        recorder->state.totals = message_copy(&batch->totals->base);
    append(recorder, ENTRY(BATCH, .batch = batch));
    recorder->batches++;
    for (size_t i = 0; i < batch->n_files && !recorder->store_error; i++)
        note_store_error(recorder, fetcher_offer(recorder->fetcher, batch->files[i]));
    for (size_t i = 0; i < batch->n_notices; i++)
        recorder->hooks.notice(recorder->hooks.context, batch->notices[i]);
    struct recording *state = &recorder->state;
    state->elapsed_us = batch->end_us;
    state->paused = batch->paused;
    state->samples += batch->samples;
    for (size_t i = 0; i < batch->n_losses; i++)
        state->lost += batch->losses[i]->samples;
    send_message(recorder, MESSAGE(ACK, .ack = recorder->batches));
    return NULL;
}

static void take_footer(struct recorder *recorder, const Pb__Footer *footer)
{
    Pb__Footer totals = recorder->totals;
    const struct fetch_totals *files = fetcher_totals(recorder->fetcher);
    totals.cost = footer->cost;
    totals.stream_bytes += files->release_bytes;
    totals.file_bytes += files->sent_bytes + remote_uploaded_bytes(recorder->remote);
    if (recorder->channels)
        totals.stdio_bytes += channels_sent_bytes(recorder->channels);
    append(recorder, ENTRY(FOOTER, .footer = &totals));
    end(recorder, NULL);
}

static void finish_if_done(void *context)
{
    struct recorder *recorder = context;
    bool fetching = fetcher_is_busy(recorder->fetcher) && !recorder->store_error;
    bool relaying =
        recorder->channels && (!recorder->state.exited || channels_writing(recorder->channels));
    if (recorder->finishing || !recorder->drained || fetching || relaying)
        return;
    recorder->finishing = true;
    send_message(recorder, MESSAGE(FINISH, .finish = true));
}

static uint64_t *counter_for(struct recorder *recorder, const Pb__Message *message)
{
    switch (message->kind_case) {
    case PB__MESSAGE__KIND_CHUNK:
        return &recorder->totals.file_bytes;
    case PB__MESSAGE__KIND_DATA:
    case PB__MESSAGE__KIND_CREDIT:
        return &recorder->totals.stdio_bytes;
    default:
        return &recorder->totals.stream_bytes;
    }
}

static struct error *take_failure(struct recorder *recorder, const Pb__Failure *failure)
{
    recorder->state.exited = failure->status == 126 || failure->status == 127;
    recorder->state.status = failure->status;
    return error_new("%s", failure->message);
}

static struct error *answer_lookup(struct recorder *recorder, const Pb__Lookup *lookup)
{
    Pb__Start start = *recorder->start;
    AUTO_FREE char **encodings = xcalloc(start.n_events, sizeof(*encodings));
    struct error *error = event_tables_answer(lookup, &start, encodings);
    start.n_encodings = start.n_events;
    start.encodings = encodings;
    if (!error) /* protobuf-c sends NULL as "" */
        send_message(recorder, MESSAGE(START, .start = &start));
    for (size_t i = 0; i < start.n_events; i++)
        g_free(encodings[i]);
    recorder->looked_up = true;
    return error;
}

static struct error *handle(struct recorder *recorder, const Pb__Message *message)
{
    *counter_for(recorder, message) += recorder->reader.size;
    if (message->kind_case == PB__MESSAGE__KIND_HELLO)
        return NULL;
    if (message->kind_case == PB__MESSAGE__KIND_FAILURE)
        return take_failure(recorder, message->failure);
    bool started = recorder->state.sampling || recorder->drained;
    if (!started && !recorder->looked_up && message->kind_case == PB__MESSAGE__KIND_LOOKUP)
        return answer_lookup(recorder, message->lookup);
    if (message->kind_case == PB__MESSAGE__KIND_SURVEY && recorder->start->check &&
        !recorder->state.survey) {
        recorder->state.survey = message_copy(&message->survey->base);
        return NULL;
    }
    if (started == (message->kind_case == PB__MESSAGE__KIND_HEADER))
        return error_new("the agent sent a message out of turn");

    switch (message->kind_case) {
    case PB__MESSAGE__KIND_HEADER:
        take_header(recorder, message->header);
        return NULL;
    case PB__MESSAGE__KIND_BATCH:
        return take_batch(recorder, message->batch);
    case PB__MESSAGE__KIND_CHUNK:
        if (!recorder->store_error)
            note_store_error(recorder, fetcher_take(recorder->fetcher, message->chunk));
        return NULL;
    case PB__MESSAGE__KIND_DATA:
    case PB__MESSAGE__KIND_CREDIT:
        return channels_handle(recorder->channels, message);
    case PB__MESSAGE__KIND_DRAINED:
        if (recorder->drained || !message->drained) /* a heartbeat */
            send_message(recorder, MESSAGE(ACK, .ack = recorder->batches));
        recorder->drained |= message->drained;
        recorder->state.sampling = !recorder->drained;
        return NULL;
    case PB__MESSAGE__KIND_EXIT:
        recorder->state.exited = true;
        recorder->state.status = message->exit->status & 0xff;
        return NULL;
    case PB__MESSAGE__KIND_FOOTER:
        if (!recorder->finishing)
            return error_new("the agent sent a message out of turn");
        take_footer(recorder, message->footer);
        return NULL;
    default:
        return error_new("the agent sent a message that this release does not know");
    }
}

static void on_input(struct bufferevent *link, void *context)
{
    struct recorder *recorder = context;
    recorder->silent_s = 0;
    for (const Pb__Message *message = NULL; !recorder->ended;) {
        struct error *error = wire_take(&recorder->reader, bufferevent_get_input(link), &message);
        if (!error && !message)
            break;
        if (!error)
            error = handle(recorder, message);
        if (!error && evbuffer_get_length(recorder->output) > MOST_UNSENT)
            error = error_new("the agent does not read what is sent to it");
        if (error)
            end(recorder, error);
    }
    recorder->state.files = *fetcher_totals(recorder->fetcher);
    if (recorder->ended)
        return;
    finish_if_done(recorder);
    if (recorder->state.begun)
        recorder->hooks.progress(recorder->hooks.context, &recorder->state);
}

static void lose_link(struct recorder *recorder, struct error *error)
{
    const char *words = remote_last_words(recorder->remote);
    if (*words) {
        struct error *told = error_new("%s (%s)", error->message, words);
        error_destroy(error);
        error = told;
    }
    end(recorder, error_advise(error, "check the link and the target, and record again"));
}

static void on_link_end(struct bufferevent *link, short what, void *context)
{
    struct recorder *recorder = context;
    on_input(link, recorder);
    if (!recorder->ended)
        lose_link(recorder, error_new("the connection to the agent ended early"));
}

/* It counts its own turns, so that time for which this process was stopped is not held against the
 * agent. */
static void on_second(int fd, short what, void *context)
{
    struct recorder *recorder = context;
    unsigned limit = recorder->state.begun ? SILENCE_LIMIT_S : START_LIMIT_S;
    if (++recorder->silent_s >= limit)
        lose_link(recorder, error_new("the agent has been silent for %u s", limit));
}

static void on_writing(void *context, unsigned channel, const uint8_t *bytes, size_t size)
{
    const struct recorder_hooks *hooks = &((struct recorder *)context)->hooks;
    hooks->writing(hooks->context, channel, bytes, size);
}

struct recorder *recorder_start(struct event_base *base, struct remote *remote,
                                struct result *result, int journal, const Pb__Start *start,
                                const struct recorder_hooks *hooks)
{
    struct bufferevent *link = remote_stream(remote);
    struct recorder *recorder = NEW(struct recorder);
    *recorder = (struct recorder){.remote = remote,
                                  .hooks = *hooks,
                                  .output = bufferevent_get_output(link),
                                  .watchdog = event_new(base, -1, EV_PERSIST, on_second, recorder),
                                  .start = start,
                                  .stream = start->stream,
                                  .journal = journal,
                                  .totals = PB__FOOTER__INIT};
    recorder->fetcher = fetcher_create(result, recorder->output);
    if (start->launch)
        recorder->channels = channels_create(
            base, recorder->output, (struct channel_hooks){recorder, finish_if_done, on_writing});
    recorder->totals.stream_bytes = wire_put_hello(recorder->output);
    send_message(recorder, MESSAGE(START, .start = (Pb__Start *)start));
    event_add(recorder->watchdog, &(struct timeval){.tv_sec = 1});
    bufferevent_setcb(link, on_input, NULL, on_link_end, recorder);
    bufferevent_enable(link, EV_READ | EV_WRITE);
    bufferevent_trigger(link, EV_READ, BEV_TRIG_DEFER_CALLBACKS);
    return recorder;
}

const struct recording *recorder_state(const struct recorder *recorder)
{
    return &recorder->state;
}

void recorder_destroy(struct recorder *recorder)
{
    if (!recorder)
        return;
    bufferevent_setcb(remote_stream(recorder->remote), NULL, NULL, NULL, NULL);
    event_free(recorder->watchdog);
    channels_destroy(recorder->channels);
    fetcher_destroy(recorder->fetcher);
    decoder_deinit(&recorder->reader.decoder);
    error_destroy(recorder->store_error);
    close_fd(&recorder->journal);
    free(recorder);
}
