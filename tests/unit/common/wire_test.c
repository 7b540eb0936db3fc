#include "common/wire.h"
#include "tests/unit/unit.h"

static void messages_arrive_whole_however_the_bytes_are_split(void **state)
{
    struct evbuffer *sent = evbuffer_new(), *arrived = evbuffer_new();
    wire_put_hello(sent);
    for (uint64_t i = 1; i <= 300; i++)
        wire_put(sent, MESSAGE(ACK, .ack = i * i * i));
    struct wire_reader reader = {0};
    uint64_t taken = 0;
    while (evbuffer_get_length(sent) || evbuffer_get_length(arrived)) {
        const Pb__Message *message;
        evbuffer_remove_buffer(sent, arrived, random_below(9));
        assert_ok(wire_take(&reader, arrived, &message));
        if (message && taken)
            assert_int_equal(message->ack, taken * taken * taken);
        taken += message != NULL;
    }
    assert_int_equal(taken, 301);
    decoder_deinit(&reader.decoder);
    evbuffer_free(sent);
    evbuffer_free(arrived);
}

static void assert_input_refused(struct evbuffer *input, bool greeted, const char *words)
{
    struct wire_reader reader = {.greeted = greeted};
    const Pb__Message *message;
    struct error *error = wire_take(&reader, input, &message);
    assert_non_null(error);
    assert_non_null(strstr(error->message, words));
    error_destroy(error);
    decoder_deinit(&reader.decoder);
    evbuffer_drain(input, SIZE_MAX);
}

static void strangers_and_other_versions_are_refused_at_once(void **state)
{
    struct evbuffer *input = evbuffer_new();
    evbuffer_add_printf(input, "Welcome!\n");
    assert_input_refused(input, false, "does not speak");
    wire_put(input, MESSAGE(ACK, .ack = 1));
    assert_input_refused(input, false, "does not speak");
    evbuffer_add(input, "\xff\xff\xff\x7f", 4);
    assert_input_refused(input, true, "malformed");

    Pb__Hello hello = PB__HELLO__INIT;
    hello.protocol = PROTOCOL_VERSION + 1;
    hello.version = "9.9";
    wire_put(input, MESSAGE(HELLO, .hello = &hello));
    assert_input_refused(input, false, "Sonde 9.9");
    evbuffer_free(input);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_arrive_whole_however_the_bytes_are_split),
        cmocka_unit_test(strangers_and_other_versions_are_refused_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
