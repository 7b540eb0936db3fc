#include "agentd/engine/engine.h"
#include "agentd/serve/pipeline/tuner.h"
#include "common/clock.h"
#include "tests/unit/unit.h"

static const struct setting usual = {999, 32768};

static struct setting advise(struct tuner tuner)
{
    return tuner_advise(&tuner, usual, NS_PER_S);
}

static void the_window_follows_what_stacks_need(void **state)
{
    assert_int_equal(advise((struct tuner){.samples = 1000, .cut = 5}).window, WINDOW_LARGEST);
    assert_int_equal(advise((struct tuner){.samples = 9000, .cut = 1}).window, 32768);
    assert_int_equal(advise((struct tuner){.samples = 1000, .deepest = 100}).window, 32768);
    assert_int_equal(
        advise((struct tuner){.samples = 1000, .overflows = 1, .deepest = 5000}).window, 16384);
}

static void a_wasteful_window_shrinks_if_that_pays_and_has_not_failed(void **state)
{
    struct tuner shallow = {.samples = 1000, .copied = 1000 * 32768, .deepest = 900, .events = 8};
    assert_int_equal(advise(shallow).window, 16384);
    shallow.events = 6000;
    assert_int_equal(advise(shallow).window, 32768);
    shallow.events = 8;
    shallow.has_grown = true;
    assert_int_equal(advise(shallow).window, 32768);
}

static void only_the_default_rate_is_lowered(void **state)
{
    struct tuner costly = {.samples = 4000, .sampled_ns = 4 * NS_PER_S, .cost_ns = NS_PER_S / 2};
    assert_int_equal(advise(costly).frequency, 999);
    costly.governs = true;
    assert_in_range(advise(costly).frequency, 250, 399); /* 12.5% at 999 Hz is 5% at 399 */
    costly.cost_ns /= 3;
    assert_int_equal(advise(costly).frequency, 999);
}

static void changes_that_do_not_help_become_rare(void **state)
{
    struct tuner tuner = {0};
    int changes = 0;
    for (uint64_t now = 0; now < 600 * NS_PER_S; now += 10 * NS_PER_MS) {
        tuner.samples = tuner.cut = 10;
        changes += tuner_advise(&tuner, usual, now).window != usual.window;
    }
    assert_in_range(changes, 5, 15);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_window_follows_what_stacks_need),
        cmocka_unit_test(a_wasteful_window_shrinks_if_that_pays_and_has_not_failed),
        cmocka_unit_test(only_the_default_rate_is_lowered),
        cmocka_unit_test(changes_that_do_not_help_become_rare),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
