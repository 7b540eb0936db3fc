#include "client/store/recorder.h"

#include "client/remote/conversation.h"
#include "client/remote/event_tables.h"
#include "client/store/sequel.h"
#include "common/journal.h"

#include <glib.h>

/* The batches that can come between the order to stop and the last. */
#define LAST_BATCHES 3
#define MOST_NOTICES 100
#define LONGEST_NOTICE 1000

struct recorder {
    struct remote *remote;
    struct result *result;
    struct recorder_hooks hooks;
    struct conversation *conversation;
    struct fetcher *fetcher;
    struct channels *channels; /* NULL for an attach */

    const Pb__Start *start;
    bool looked_up;
    uint32_t stream;
    int journal;
    uint64_t batches; /* the sequence number of the next */
    uint64_t journal_bytes, largest_batch;
    bool full, overflowed;
    unsigned notices;
    Pb__Footer totals;
    struct recording state;
    /* Why nothing more can be stored. A launched command is still seen to its end. */
    struct error *store_error;
    bool drained, finishing;
};

static void send_message(struct recorder *recorder, const Pb__Message *message)
{
    recorder->totals.stream_bytes += conversation_send(recorder->conversation, message);
}

/* It arrives once the sampling has begun, and whatever happens to the link. */
static void send_order(struct recorder *recorder, const Pb__Message *message)
{
    recorder->totals.stream_bytes += wire_put(conversation_tether(recorder->conversation), message);
}

static void end(struct recorder *recorder, struct error *error)
{
    if (recorder->store_error) {
        error_destroy(error);
        error = TAKE(recorder->store_error);
    }
    conversation_end(recorder->conversation);
    recorder->hooks.ended(recorder->hooks.context, error);
}

void recorder_stop(struct recorder *recorder, int signal)
{
    recorder->totals.interrupted = true;
    Pb__Stop stop = PB__STOP__INIT;
    send_order(recorder, MESSAGE(STOP, .stop = &stop));
    if (signal && recorder->channels)
        send_order(recorder, MESSAGE(SIGNAL, .signal = (uint32_t)signal));
}

void recorder_control(struct recorder *recorder, Pb__Control *order)
{
    send_order(recorder, MESSAGE(CONTROL, .control = order));
}

void recorder_resize(struct recorder *recorder, Pb__TerminalSize *size)
{
    send_order(recorder, MESSAGE(RESIZE, .resize = size));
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
    if (!recorder->store_error && recorder->journal >= 0)
        note_store_error(recorder, journal_append(recorder->journal, entry));
    recorder->journal_bytes += journal_size(entry);
}

/* Stops the sampling while the last batches still fit. False for one that does not, and the rest.
 */
static bool fits(struct recorder *recorder, const Pb__Entry *entry)
{
    uint64_t limit = recorder->start->max_size, size = journal_size(entry);
    if (!limit || recorder->start->keep_us) /* the spool has seen to it */
        return true;
    recorder->largest_batch = MAX(recorder->largest_batch, size);
    uint64_t needed = recorder->journal_bytes + size + KIB; /* with the footer */
    if (!recorder->full && needed + LAST_BATCHES * recorder->largest_batch > limit) {
        recorder->full = true;
        recorder_stop(recorder, 0);
        recorder->hooks.notice(recorder->hooks.context, "the sampling ends here, at --max-size");
    }
    recorder->overflowed |= needed > limit;
    return !recorder->overflowed;
}

static void offer_file(void *context, const Pb__File *file)
{
    struct recorder *recorder = context;
    if (!recorder->store_error)
        note_store_error(recorder, fetcher_offer(recorder->fetcher, file));
}

/* A fetch brings old news, which the summary has. */
static void pass_notices(struct recorder *recorder, char *const *notices, size_t count)
{
    for (size_t i = 0; i < count && !recorder->start->retrieve && recorder->notices < MOST_NOTICES;
         i++) {
        g_autofree char *notice = g_strndup(notices[i], LONGEST_NOTICE);
        recorder->hooks.notice(recorder->hooks.context, notice);
        if (++recorder->notices == MOST_NOTICES)
            recorder->hooks.notice(recorder->hooks.context, "no more notices are shown");
    }
}

static void take_header(struct recorder *recorder, Pb__Header *header)
{
    const Pb__Start *start = recorder->start;
    Pb__Header amended = *header; /* the original is the decoder's */
    if (recorder->hooks.header)
        note_store_error(recorder, recorder->hooks.header(recorder->hooks.context, &amended,
                                                          &recorder->journal));
    if (start->retrieve && start->retrieve->start_unix_ns) {
        note_store_error(recorder, sequel_begin(recorder->journal, offer_file, recorder));
        recorder->totals.stream_bytes += (uint64_t)MAX(lseek(recorder->journal, 0, SEEK_END), 0);
    } else {
        append(recorder, ENTRY(HEADER, .header = &amended));
    }
    recorder->state.headed = recorder->state.sampling = true;
    recorder->state.begun = !recorder->store_error;
    g_strlcpy(recorder->state.session, header->session, sizeof(recorder->state.session));
    pass_notices(recorder, header->notices, header->n_notices);
    if (start->detach) {
        end(recorder, NULL);
        return;
    }
    conversation_settle(recorder->conversation, header, start->linger_us);
    recorder->hooks.begun(recorder->hooks.context, header, recorder->channels);
}

static struct error *take_batch(struct recorder *recorder, Pb__Batch *batch)
{
    bool skips = batch->after_gap && batch->opens_segment && batch->sequence > recorder->batches;
    if (batch->stream != recorder->stream || (batch->sequence != recorder->batches && !skips))
        return error_new("the agent sent a batch out of order");
    if (recorder->start->count_only && batch->n_files)
        return error_new("the agent offered files that were not asked for");
    if (recorder->start->count_only && batch->totals && !recorder->state.totals)
        recorder->state.totals = message_copy(&batch->totals->base);
    if (fits(recorder, ENTRY(BATCH, .batch = batch)))
        append(recorder, ENTRY(BATCH, .batch = batch));
    recorder->batches = batch->sequence + 1;
    conversation_acknowledge(recorder->conversation, recorder->batches);
    for (size_t i = 0; i < batch->n_files; i++)
        offer_file(recorder, batch->files[i]);
    pass_notices(recorder, batch->notices, batch->n_notices);
    struct recording *state = &recorder->state;
    state->elapsed_us = batch->end_us;
    state->paused = batch->paused;
    state->samples = (state->withheld ? 0 : state->samples) + batch->samples;
    state->withheld = false;
    for (size_t i = 0; i < batch->n_losses; i++)
        state->lost += batch->losses[i]->samples;
    return NULL;
}

static void take_progress(struct recorder *recorder, const Pb__Progress *progress)
{
    conversation_acknowledge(recorder->conversation, recorder->batches);
    if (!recorder->start->keep_us)
        return;
    recorder->state.withheld = true;
    recorder->state.elapsed_us = progress->elapsed_us;
    recorder->state.samples = progress->samples;
    recorder->state.paused = progress->paused;
}

static void take_footer(struct recorder *recorder, const Pb__Footer *footer)
{
    Pb__Footer totals = recorder->totals;
    const struct fetch_totals *files = fetcher_totals(recorder->fetcher);
    totals.cost = footer->cost;
    totals.ongoing = recorder->state.ongoing = footer->ongoing;
    totals.cut_short = footer->cut_short || recorder->overflowed;
    totals.stream_bytes += files->release_bytes + conversation_own_bytes(recorder->conversation);
    totals.file_bytes += files->sent_bytes + remote_uploaded_bytes(recorder->remote);
    if (recorder->channels)
        totals.stdio_bytes += channels_sent_bytes(recorder->channels);
    append(recorder, ENTRY(FOOTER, .footer = &totals));
    end(recorder, !files->too_large
                      ? NULL
                      : error_new("the disk has no room for %u of the target's files, so names "
                                  "will be missing; make room, or give -o a path on another disk",
                                  files->too_large));
}

static void finish_if_done(void *context)
{
    struct recorder *recorder = context;
    bool fetching = fetcher_is_busy(recorder->fetcher) && !recorder->store_error;
    bool relaying =
        recorder->channels && (!recorder->state.exited || channels_writing(recorder->channels));
    if (recorder->finishing || !recorder->drained || fetching || relaying ||
        recorder->state.unlinked)
        return;
    recorder->finishing = true;
    conversation_last(recorder->conversation);
    /* The target may then delete the only other copy. */
    bool stored = !recorder->store_error && !fetcher_totals(recorder->fetcher)->too_large &&
                  (!recorder->start->retrieve || fdatasync(recorder->journal) == 0);
    send_message(recorder, MESSAGE(FINISH, .finish = stored));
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
    if (recorder->state.headed) /* the status of a command that has run stands */
        return error_new("%s", failure->message);
    recorder->state.exited =
        recorder->start->launch && (failure->status == 126 || failure->status == 127);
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
    if (!error)
        send_message(recorder, MESSAGE(START, .start = &start));
    for (size_t i = 0; i < start.n_events; i++)
        g_free(encodings[i]);
    recorder->looked_up = true;
    return error;
}

static struct error *handle(struct recorder *recorder, const Pb__Message *message)
{
    if (message->kind_case == PB__MESSAGE__KIND_FAILURE)
        return take_failure(recorder, message->failure);
    bool started = recorder->state.headed;
    if (!started && !recorder->looked_up && message->kind_case == PB__MESSAGE__KIND_LOOKUP)
        return answer_lookup(recorder, message->lookup);
    if (message->kind_case == PB__MESSAGE__KIND_SURVEY && recorder->start->check &&
        !recorder->state.survey) {
        recorder->state.survey = message_copy(&message->survey->base);
        return NULL;
    }
    if (started == (message->kind_case == PB__MESSAGE__KIND_HEADER))
        return error_new("the agent sent a message out of turn");

    uint64_t earlier_ns = recorder->start->retrieve ? recorder->start->retrieve->start_unix_ns : 0;
    switch (message->kind_case) {
    case PB__MESSAGE__KIND_HEADER:
        if (earlier_ns && earlier_ns != message->header->start_unix_ns)
            return error_new("the agent sent another recording than the result's");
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
            conversation_acknowledge(recorder->conversation, recorder->batches);
        recorder->drained |= message->drained;
        recorder->state.sampling = !recorder->drained;
        return NULL;
    case PB__MESSAGE__KIND_PROGRESS:
        take_progress(recorder, message->progress);
        return NULL;
    case PB__MESSAGE__KIND_OUTPUT:
        if (!recorder->start->retrieve)
            return error_new("the agent sent a message out of turn");
        recorder->state.has_output = true;
        return result_write_member(recorder->result, "output", message->output.data,
                                   message->output.len);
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

static struct error *on_message(void *context, const Pb__Message *message, size_t size)
{
    struct recorder *recorder = context;
    *counter_for(recorder, message) += size;
    TRY(handle(recorder, message));
    /* With no errno it is the agent that is at fault, and only a command is worth waiting for. */
    bool at_fault = recorder->store_error && !recorder->store_error->code;
    return at_fault && !recorder->channels ? TAKE(recorder->store_error) : NULL;
}

static void show_progress(struct recorder *recorder)
{
    if (recorder->hooks.progress)
        recorder->hooks.progress(recorder->hooks.context, &recorder->state);
}

static void on_lull(void *context)
{
    struct recorder *recorder = context;
    if (!recorder->store_error)
        note_store_error(recorder, fetcher_review(recorder->fetcher));
    recorder->state.files = *fetcher_totals(recorder->fetcher);
    finish_if_done(recorder);
    if (recorder->state.begun)
        show_progress(recorder);
}

static void on_lost(void *context, const char *cause)
{
    struct recorder *recorder = context;
    recorder->state.unlinked = true;
    g_autofree char *notice = g_strdup_printf("%s; reconnecting for up to %.0f s", cause,
                                              (double)recorder->start->linger_us / 1e6);
    recorder->hooks.notice(recorder->hooks.context, notice);
    show_progress(recorder);
}

static void on_back(void *context)
{
    struct recorder *recorder = context;
    recorder->state.unlinked = false;
    fetcher_reconnect(recorder->fetcher, conversation_link(recorder->conversation));
    recorder->hooks.notice(recorder->hooks.context, "reconnected, and resuming");
}

static void on_over(void *context, struct error *error, bool link_ended)
{
    struct recorder *recorder = context;
    /* All has arrived but the agent's last word on its cost. */
    if (link_ended && recorder->finishing && !recorder->start->retrieve) {
        error_destroy(error);
        take_footer(recorder, &(Pb__Footer)PB__FOOTER__INIT);
    } else {
        end(recorder, error);
    }
}

static void on_writing(void *context, unsigned channel, const uint8_t *bytes, size_t size)
{
    const struct recorder_hooks *hooks = &((struct recorder *)context)->hooks;
    if (hooks->writing)
        hooks->writing(hooks->context, channel, bytes, size);
}

struct recorder *recorder_start(struct event_base *base, struct remote *remote,
                                struct result *result, int journal, const Pb__Start *start,
                                const struct recorder_hooks *hooks)
{
    struct recorder *recorder = NEW(struct recorder);
    *recorder = (struct recorder){.remote = remote,
                                  .result = result,
                                  .hooks = *hooks,
                                  .start = start,
                                  .stream = start->stream,
                                  .journal = journal,
                                  .batches = start->retrieve ? start->retrieve->stored : 0,
                                  .totals = PB__FOOTER__INIT};
    struct conversation *conversation = recorder->conversation = conversation_start(
        base, remote,
        &(struct conversation_hooks){recorder, on_message, on_lull, on_lost, on_back, on_over});
    recorder->fetcher = fetcher_create(result, conversation_link(conversation), hooks->claims);
    if (start->launch && !start->detach)
        recorder->channels =
            channels_create(base, conversation_tether(conversation),
                            (struct channel_hooks){recorder, finish_if_done, on_writing});
    send_message(recorder, MESSAGE(START, .start = (Pb__Start *)start));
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
    channels_destroy(recorder->channels);
    fetcher_destroy(recorder->fetcher);
    conversation_destroy(recorder->conversation);
    error_destroy(recorder->store_error);
    close_fd(&recorder->journal);
    free(recorder);
}
