#include "agentd/batch/outbox.h"
#include "tests/unit/unit.h"

static void fills_without_acknowledgements_and_loses_no_batch(void **state)
{
    struct evbuffer *link = evbuffer_new();
    struct outbox *outbox = outbox_create(4, link);
    static uint8_t columns[10000];
    Pb__Batch batch = PB__BATCH__INIT;
    batch.columns = (ProtobufCBinaryData){sizeof(columns), columns};
    uint64_t sent = 0;
    outbox_add_loss(outbox, PB__LOSS_CAUSE__LOSS_CAUSE_LINK, 2, 30, 40);
    outbox_add_loss(outbox, PB__LOSS_CAUSE__LOSS_CAUSE_LINK, 3, 10, 20);
    for (; !outbox_is_full(outbox); sent++)
        outbox_send(outbox, &batch);
    assert_in_range(sent, 100, 400);
    assert_true(evbuffer_get_length(link) < 100 * KIB);
    outbox_acknowledge(outbox, UINT64_MAX); /* more than was sent counts as what was sent */

    struct wire_reader reader = {.greeted = true};
    for (uint64_t sequence = 0; sequence < sent; sequence++) {
        const Pb__Message *message;
        outbox_pump(outbox);
        assert_ok(wire_take(&reader, link, &message));
        assert_int_equal(message->batch->stream, 4);
        assert_int_equal(message->batch->sequence, sequence);
        assert_int_equal(message->batch->n_losses, sequence == 0);
        if (sequence == 0) {
            const Pb__Loss *loss = message->batch->losses[0];
            assert_true(loss->samples == 5 && loss->begin_us == 10 && loss->end_us == 40);
        }
        outbox_acknowledge(outbox, sequence + 1);
    }
    assert_true(outbox_all_sent(outbox));
    assert_false(outbox_is_full(outbox));
    decoder_deinit(&reader.decoder);
    outbox_destroy(outbox);
    evbuffer_free(link);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fills_without_acknowledgements_and_loses_no_batch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
