#include "agentd/batch/outbox.h"

#include "agentd/spool/reader.h"

#define MOST_BYTES (2 * MIB)
#define LINK_BACKLOG (64 * KIB)
#define CAUSES 8

struct outbox {
    uint32_t stream;
    struct evbuffer *link;
    struct spool *spool; /* NULL unless batches are diverted */
    struct spool *last_spool;
    struct spool_reader reader;
    bool holding;
    VEC(Pb__Batch *) parcels; /* the newest; all before them are spooled, stored or dropped */
    size_t bytes;
    uint64_t next;     /* the sequence number of the next batch */
    uint64_t cursor;   /* of the next to be considered for the link */
    uint64_t expected; /* of the one after the last that was sent */
    Pb__Progress progress;

    Pb__Totals *totals;
    Pb__Loss losses[CAUSES];
    VEC(Pb__File *) files;
    VEC(char *) notices;
};

struct outbox *outbox_create(uint32_t stream, struct evbuffer *link)
{
    struct outbox *outbox = NEW(struct outbox);
    outbox->stream = stream;
    outbox->link = link;
    pb__progress__init(&outbox->progress);
    return outbox;
}

static void drop_extras(struct outbox *outbox)
{
    pb__totals__free_unpacked(TAKE(outbox->totals), NULL);
    VEC_FOREACH(file, &outbox->files)
        pb__file__free_unpacked(*file, NULL);
    VEC_FOREACH(notice, &outbox->notices)
        free(*notice);
    VEC_DEINIT(&outbox->files);
    VEC_DEINIT(&outbox->notices);
    memset(outbox->losses, 0, sizeof(outbox->losses));
}

void outbox_destroy(struct outbox *outbox)
{
    if (!outbox)
        return;
    drop_extras(outbox);
    VEC_FOREACH(parcel, &outbox->parcels)
        pb__batch__free_unpacked(*parcel, NULL);
    VEC_DEINIT(&outbox->parcels);
    spool_reader_deinit(&outbox->reader);
    free(outbox);
}

void outbox_add_loss(struct outbox *outbox, Pb__LossCause cause, uint64_t samples,
                     uint64_t begin_us, uint64_t end_us)
{
    Pb__Loss *loss = &outbox->losses[cause];
    if (!loss->samples) {
        pb__loss__init(loss);
        loss->cause = cause;
        loss->begin_us = begin_us;
    }
    loss->samples += samples;
    loss->begin_us = MIN(loss->begin_us, begin_us);
    loss->end_us = MAX(loss->end_us, end_us);
}

void outbox_add_file(struct outbox *outbox, const Pb__File *file)
{
    AUTO_FREE uint8_t *packed = xrealloc(NULL, 1, pb__file__get_packed_size(file));
    Pb__File *copy = pb__file__unpack(NULL, pb__file__pack(file, packed), packed);
    if (!copy)
        abort();
    VEC_PUSH(&outbox->files, copy);
}

void outbox_add_notice(struct outbox *outbox, const char *notice)
{
    VEC_PUSH(&outbox->notices, xstrdup(notice));
}

void outbox_set_totals(struct outbox *outbox, const Pb__Totals *totals)
{
    pb__totals__free_unpacked(outbox->totals, NULL);
    outbox->totals = message_copy(&totals->base);
}

static uint64_t first_parcel(const struct outbox *outbox)
{
    return outbox->next - outbox->parcels.count;
}

static void drop_parcels(struct outbox *outbox, size_t count)
{
    if (!count)
        return;
    Pb__Batch **parcels = outbox->parcels.items;
    for (size_t i = 0; i < count; i++) {
        outbox->bytes -= pb__batch__get_packed_size(parcels[i]);
        pb__batch__free_unpacked(parcels[i], NULL);
    }
    outbox->parcels.count -= count;
    memmove(parcels, parcels + count, outbox->parcels.count * sizeof(Pb__Batch *));
}

static void spill(struct outbox *outbox)
{
    size_t count = 0;
    while (outbox->spool && count < outbox->parcels.count &&
           spool_append(outbox->spool, outbox->parcels.items[count]))
        count++;
    drop_parcels(outbox, count);
}

void outbox_send(struct outbox *outbox, const Pb__Batch *batch)
{
    Pb__Loss *losses[CAUSES];
    Pb__Batch whole = *batch;
    whole.stream = outbox->stream;
    whole.sequence = outbox->next++;
    whole.begin_us = whole.opens_segment ? outbox->progress.elapsed_us : 0;
    whole.losses = losses;
    for (size_t i = 0; i < CAUSES; i++) {
        if (outbox->losses[i].samples)
            losses[whole.n_losses++] = &outbox->losses[i];
    }
    whole.totals = outbox->totals;
    whole.n_files = outbox->files.count;
    whole.files = outbox->files.items;
    whole.n_notices = outbox->notices.count;
    whole.notices = outbox->notices.items;

    VEC_PUSH(&outbox->parcels, message_copy(&whole.base));
    outbox->bytes += pb__batch__get_packed_size(&whole);
    outbox->progress.elapsed_us = batch->end_us;
    outbox->progress.samples += batch->samples;
    outbox->progress.paused = batch->paused;
    drop_extras(outbox);
    outbox_pump(outbox);
    spill(outbox);
}

static void offer(struct outbox *outbox, Pb__Batch batch)
{
    outbox->cursor = batch.sequence + 1;
    if (batch_follows(&batch, &outbox->expected))
        wire_put(outbox->link, MESSAGE(BATCH, .batch = &batch));
}

static void offer_spooled(struct outbox *outbox)
{
    const Pb__Batch *batch = spool_reader_next(&outbox->reader);
    if (!batch && outbox->last_spool) {
        spool_reader_deinit(&outbox->reader);
        spool_reader_open(&outbox->reader, spool_directory(outbox->last_spool), outbox->cursor);
        batch = spool_reader_next(&outbox->reader);
    }
    if (batch)
        offer(outbox, *batch);
    else
        outbox->cursor = first_parcel(outbox);
}

void outbox_pump(struct outbox *outbox)
{
    while (!outbox->holding && !outbox_all_sent(outbox) &&
           evbuffer_get_length(outbox->link) < LINK_BACKLOG) {
        if (outbox->cursor < first_parcel(outbox)) {
            offer_spooled(outbox);
        } else {
            spool_reader_deinit(&outbox->reader);
            offer(outbox, *outbox->parcels.items[outbox->cursor - first_parcel(outbox)]);
        }
    }
}

void outbox_acknowledge(struct outbox *outbox, uint64_t stored)
{
    stored = MIN(stored, outbox->expected);
    drop_parcels(outbox, stored - MIN(stored, first_parcel(outbox)));
    if (outbox->last_spool)
        spool_drop_before(outbox->last_spool, stored);
}

void outbox_divert(struct outbox *outbox, struct spool *spool)
{
    outbox->spool = spool;
    outbox->last_spool = spool ?: outbox->last_spool;
    spill(outbox);
}

void outbox_hold(struct outbox *outbox, bool holding)
{
    outbox->holding = holding;
    outbox_pump(outbox);
}

void outbox_rewind(struct outbox *outbox, uint64_t stored)
{
    outbox_acknowledge(outbox, stored);
    outbox->cursor = outbox->expected = MIN(stored, outbox->expected);
    spool_reader_deinit(&outbox->reader);
}

uint64_t outbox_next(const struct outbox *outbox)
{
    return outbox->next;
}

const Pb__Progress *outbox_progress(const struct outbox *outbox)
{
    return &outbox->progress;
}

bool outbox_is_backed_up(const struct outbox *outbox)
{
    return outbox->bytes >= MOST_BYTES / 2;
}

bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->bytes >= MOST_BYTES;
}

bool outbox_is_stranded(const struct outbox *outbox)
{
    return outbox->expected < outbox->cursor;
}

bool outbox_all_sent(const struct outbox *outbox)
{
    return outbox->cursor >= outbox->next;
}

bool outbox_all_spooled(const struct outbox *outbox)
{
    return !outbox->parcels.count;
}
