/* Open rows, their ends, and waits that are unsound. */
#include "client/store/waits.h"
#include "tests/unit/unit.h"

struct fixture {
    struct profile profile;
    struct tables tables;
    struct wait_reader reader;
    uint32_t thread;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture);
    tables_init(&fixture->tables, &fixture->profile);
    fixture->thread = tables_thread(&fixture->tables, (struct thread){0}, 1);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    wait_reader_end_segment(&fixture->reader, &fixture->profile);
    tables_deinit(&fixture->tables);
    profile_deinit(&fixture->profile);
    free(fixture);
    return 0;
}

static bool add(struct fixture *fixture, const Pb__Waits *waits)
{
    return wait_reader_add(&fixture->reader, &fixture->tables, waits,
                           (struct id_table){&fixture->thread, 1}, (struct id_table){0});
}

static bool add_open_row(struct fixture *fixture, uint32_t time_us, uint32_t cause_id,
                         uint32_t module)
{
    VEC_PUSH(&fixture->profile.metrics.items[METRIC_WAIT].samples, {.time_us = time_us});
    Pb__Cause cause = PB__CAUSE__INIT, *causes = &cause;
    cause.module = module;
    Pb__Waits waits = PB__WAITS__INIT;
    waits.n_causes = waits.n_cause = waits.n_count = waits.n_span_us = 1;
    waits.causes = &causes;
    waits.cause = &cause_id;
    waits.count = &(uint32_t){1};
    waits.span_us = &(uint64_t){0};
    return add(fixture, &waits);
}

static bool add_news(struct fixture *fixture, uint64_t until_us, uint32_t thread,
                     uint64_t closed_us)
{
    Pb__Waits waits = PB__WAITS__INIT;
    waits.open_until_us = until_us;
    waits.n_closed_thread = waits.n_closed_us = closed_us != 0;
    waits.closed_thread = &thread;
    waits.closed_us = &closed_us;
    return add(fixture, &waits);
}

static void an_open_row_lasts_until_it_is_closed_or_its_segment_ends(void **state)
{
    struct fixture *fixture = *state;
    assert_true(add_open_row(fixture, 100, 0, 0));
    assert_true(add_news(fixture, 900, 0, 400));
    assert_true(add_open_row(fixture, 1000, 0, 0));
    assert_true(add_news(fixture, 5000, 0, 0));
    wait_reader_end_segment(&fixture->reader, &fixture->profile);
    assert_true(add_open_row(fixture, 5000, 0, 0));
    assert_true(add_news(fixture, 9000, 0, 10));
    assert_int_equal(fixture->profile.waits.items[0].span_us, 300);
    assert_int_equal(fixture->profile.waits.items[1].span_us, 4000);
    assert_int_equal(fixture->profile.waits.items[2].span_us, 0);
}

static void ids_are_checked(void **state)
{
    struct fixture *fixture = *state;
    size_t *rows = &fixture->profile.metrics.items[METRIC_WAIT].samples.count;
    assert_false(add_news(fixture, 0, 1, 10));
    assert_false(add_open_row(fixture, 0, 1, 0));
    assert_false(add_news(fixture, 0, 0, 0)); /* it does not describe that row */
    *rows = 0;
    assert_false(add_open_row(fixture, 0, 0, 1));
    assert_int_equal(fixture->profile.waits.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_open_row_lasts_until_it_is_closed_or_its_segment_ends,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(ids_are_checked, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
