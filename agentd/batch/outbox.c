#include "agentd/batch/outbox.h"

#include "common/vec.h"

#define MOST_BYTES (2 * MIB)
#define LINK_BACKLOG (64 * KIB)
#define CAUSES 8

struct parcel {
    uint8_t *bytes;
    size_t size;
};

struct outbox {
    Pb__Totals *totals;
    uint32_t stream;
    struct evbuffer *link;
    VEC(struct parcel) parcels; /* from sequence number `stored` on */
    uint64_t stored;
    size_t sent, bytes;

    Pb__Loss losses[CAUSES];
    VEC(Pb__File *) files;
    VEC(char *) notices;
};

struct outbox *outbox_create(uint32_t stream, struct evbuffer *link)
{
    struct outbox *outbox = NEW(struct outbox);
    outbox->stream = stream;
    outbox->link = link;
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
        free(parcel->bytes);
    VEC_DEINIT(&outbox->parcels);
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

void outbox_send(struct outbox *outbox, const Pb__Batch *batch)
{
    Pb__Loss *losses[CAUSES];
    Pb__Batch whole = *batch;
    whole.stream = outbox->stream;
    whole.sequence = outbox->stored + outbox->parcels.count;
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

    struct evbuffer *framed = evbuffer_new();
    struct parcel parcel = {.size = wire_put(framed, MESSAGE(BATCH, .batch = &whole))};
    parcel.bytes = xrealloc(NULL, 1, parcel.size);
    evbuffer_remove(framed, parcel.bytes, parcel.size);
    evbuffer_free(framed);
    VEC_PUSH(&outbox->parcels, parcel);
    outbox->bytes += parcel.size;
    drop_extras(outbox);
    outbox_pump(outbox);
}

void outbox_pump(struct outbox *outbox)
{
    while (!outbox_all_sent(outbox) && evbuffer_get_length(outbox->link) < LINK_BACKLOG) {
        const struct parcel *parcel = &outbox->parcels.items[outbox->sent++];
        evbuffer_add(outbox->link, parcel->bytes, parcel->size);
    }
}

void outbox_acknowledge(struct outbox *outbox, uint64_t stored)
{
    if (stored <= outbox->stored)
        return;
    size_t count = MIN(stored - outbox->stored, outbox->sent);
    if (!count)
        return;
    struct parcel *parcels = outbox->parcels.items;
    for (size_t i = 0; i < count; i++) {
        outbox->bytes -= parcels[i].size;
        free(parcels[i].bytes);
    }
    outbox->parcels.count -= count;
    memmove(parcels, parcels + count, outbox->parcels.count * sizeof(*parcels));
    outbox->stored += count;
    outbox->sent -= count;
}

bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->bytes >= MOST_BYTES;
}

bool outbox_all_sent(const struct outbox *outbox)
{
    return outbox->sent == outbox->parcels.count;
}
