/* Pipes stand in for events: a read end hangs up when the last copy of its write end is closed. */
#include "agentd/engine/perf/keeper.h"
#include "tests/unit/unit.h"

#include <poll.h>

#define PIPES 7

static void only_optional_ones_are_closed_whoever_holds_them(void **unused)
{
    AUTO(keeper_deinit) struct keeper keeper = {.limit = 3};
    struct pollfd ends[PIPES];
    for (size_t i = 0; i < PIPES; i++) {
        int fds[2];
        assert_int_equal(pipe(fds), 0);
        ends[i] = (struct pollfd){fds[0], POLLIN, 0};
        assert_ok(i % 2 ? keeper_add(&keeper, fds[1]) : keeper_add_optional(&keeper, fds[1]));
    }
    assert_int_equal(keeper.children.count, 2);
    keeper_silence_optional(&keeper, false);
    assert_int_equal(poll(ends, PIPES, 0), 0);
    keeper_silence_optional(&keeper, true);
    poll(ends, PIPES, 0);
    for (size_t i = 0; i < PIPES; i++) {
        assert_int_equal(ends[i].revents, i % 2 ? 0 : POLLHUP);
        close(ends[i].fd);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_optional_ones_are_closed_whoever_holds_them)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
