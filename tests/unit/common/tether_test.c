#include "common/tether.h"
#include "tests/unit/unit.h"

struct end {
    struct tether tether;
    struct evbuffer *link;
    struct wire_reader reader;
    uint32_t sent, taken;
};

static void deliver(struct end *from, struct end *to)
{
    const Pb__Message *message;
    assert_ok(wire_take(&to->reader, from->link, &message));
    if (!message)
        return;
    assert_ok(tether_note(&to->tether, message, to->reader.size));
    if (message->kind_case == PB__MESSAGE__KIND_SIGNAL)
        assert_int_equal(message->signal, ++to->taken);
}

static void reconnect(struct end *ends)
{
    for (size_t i = 0; i < 2; i++) {
        evbuffer_drain(ends[i].link, SIZE_MAX);
        assert_ok(tether_connect(&ends[i].tether, ends[i].link, ends[!i].tether.received));
    }
}

static void each_message_arrives_once_and_in_order_however_the_link_drops(void **state)
{
    struct end ends[2];
    for (size_t i = 0; i < 2; i++) {
        ends[i] = (struct end){.link = evbuffer_new(), .reader.greeted = true};
        tether_init(&ends[i].tether);
    }
    unsigned seed = 1;
    for (int step = 0; step < 50000; step++) {
        int side = rand_r(&seed) % 2, choice = rand_r(&seed) % 100;
        if (choice == 0)
            reconnect(ends);
        else if (choice == 1)
            tether_disconnect(&ends[side].tether);
        else if (choice < 40)
            wire_put(ends[side].tether.output, MESSAGE(SIGNAL, .signal = ++ends[side].sent));
        else
            deliver(&ends[side], &ends[!side]);
    }
    reconnect(ends);
    for (size_t i = 0; i < 2; i++) {
        while (evbuffer_get_length(ends[i].link))
            deliver(&ends[i], &ends[!i]);
        assert_int_equal(ends[!i].taken, ends[i].sent);
    }
    struct error *error = tether_connect(&ends[0].tether, ends[0].link, UINT64_MAX);
    assert_non_null(error);
    error_destroy(error);
    for (size_t i = 0; i < 2; i++) {
        tether_deinit(&ends[i].tether);
        evbuffer_free(ends[i].link);
        decoder_deinit(&ends[i].reader.decoder);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_message_arrives_once_and_in_order_however_the_link_drops)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
