#include "common/base.h"
#include "tests/unit/unit.h"

#include <math.h>

static void any_number_has_a_nearest_whole_one(void **state)
{
    assert_int_equal(saturate(7.9), 7);
    assert_int_equal(saturate(-1), 0);
    assert_int_equal(saturate(NAN), 0);
    assert_int_equal(saturate((double)UINT64_MAX), UINT64_MAX);
    assert_int_equal(saturate(INFINITY), UINT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_number_has_a_nearest_whole_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
