#include "agentd/batch/outbox.h"
#include "agentd/spool/reader.h"
#include "tests/unit/unit.h"

#include <fcntl.h>

#define BATCH_US UINT64_C(1000)
#define SEGMENT_BATCHES 5

static char parent[] = "/tmp/sonde-spool-XXXXXX";
/* A spool lasts as long as the process. */
static struct spool *volatile spools[3];
static size_t spool_count;

static struct spool *open_spool(uint64_t limit, uint64_t keep_us)
{
    AUTO_FREE char *name = xasprintf("%s/%zu", parent, spool_count);
    struct spool *spool = spools[spool_count++] =
        spool_create(&(struct spool_setup){AT_FDCWD, name, limit, keep_us, false});
    assert_ok(spool_open(spool));
    spool_set_header(spool, &(Pb__Header)PB__HEADER__INIT);
    return spool;
}

static Pb__Batch batch_number(uint64_t sequence, size_t size)
{
    static uint8_t columns[20000];
    Pb__Batch batch = PB__BATCH__INIT;
    batch.sequence = sequence;
    batch.opens_segment = sequence % SEGMENT_BATCHES == 0;
    batch.begin_us = sequence * BATCH_US;
    batch.end_us = batch.begin_us + BATCH_US;
    batch.columns = (ProtobufCBinaryData){size, columns};
    return batch;
}

/* Returns how many batches a new result would get, which must reach up to `next`. */
static uint64_t count_readable(const struct spool *spool, uint64_t next)
{
    AUTO(spool_reader_deinit) struct spool_reader reader;
    spool_reader_open(&reader, spool_directory(spool), 0);
    uint64_t expected = 0, count = 0;
    for (Pb__Batch *batch; (batch = spool_reader_next(&reader)); count++) {
        assert_true(batch_follows(batch, &expected));
        assert_int_equal(batch->after_gap, !count && batch->sequence);
    }
    assert_int_equal(expected, next);
    return count;
}

static void a_window_keeps_its_length_and_less_than_a_segment_more(void **state)
{
    struct spool *spool = open_spool(SPOOL_DEFAULT_LIMIT, 20 * BATCH_US);
    for (uint64_t i = 0; i < 200; i++) {
        Pb__Batch batch = batch_number(i, 100);
        assert_true(spool_append(spool, &batch));
        assert_in_range(count_readable(spool, i + 1), MIN(i + 1, 20), 20 + SEGMENT_BATCHES - 1);
    }
    assert_false(spool_has_cut_window(spool));
    spool_discard(spool);
}

static void a_window_that_does_not_fit_loses_its_oldest_part(void **state)
{
    struct spool *spool = open_spool(64 * KIB, 1000 * BATCH_US);
    for (uint64_t i = 0; i < 200; i++) {
        Pb__Batch batch = batch_number(i, KIB);
        assert_true(spool_append(spool, &batch));
        assert_in_range(count_readable(spool, i + 1), MIN(i + 1, 40), 63);
    }
    assert_true(spool_has_cut_window(spool));
    spool_discard(spool);
}

static void an_outbox_resends_from_the_spool_and_then_from_memory(void **state)
{
    struct spool *spool = open_spool(5 * MIB, 0);
    struct evbuffer *link = evbuffer_new();
    struct outbox *outbox = outbox_create(0, link);
    outbox_divert(outbox, spool);
    uint64_t made = 0;
    for (; !outbox_is_full(outbox); made++) {
        Pb__Batch batch = batch_number(made, 20000);
        outbox_send(outbox, &batch);
    }
    assert_in_range(made * 20000, 6 * MIB, 7 * MIB + 40000);
    assert_int_equal(spool_room(spool), SPOOL_AT_LIMIT);

    struct wire_reader reader = {.greeted = true};
    for (uint64_t stored = 0; stored < made; stored++) {
        if (stored % 7 == 0) {
            evbuffer_drain(link, SIZE_MAX);
            outbox_rewind(outbox, stored);
        }
        outbox_pump(outbox);
        const Pb__Message *message;
        assert_ok(wire_take(&reader, link, &message));
        assert_int_equal(message->batch->sequence, stored);
        assert_false(message->batch->after_gap);
    }
    outbox_acknowledge(outbox, made);
    assert_int_equal(count_readable(spool, 0), 0);
    decoder_deinit(&reader.decoder);
    outbox_destroy(outbox);
    evbuffer_free(link);
    spool_discard(spool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_keeps_its_length_and_less_than_a_segment_more),
        cmocka_unit_test(a_window_that_does_not_fit_loses_its_oldest_part),
        cmocka_unit_test(an_outbox_resends_from_the_spool_and_then_from_memory)};
    if (!mkdtemp(parent))
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL) || rmdir(parent) < 0;
}
