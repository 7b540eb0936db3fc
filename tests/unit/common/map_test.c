#include "common/map.h"
#include "tests/unit/unit.h"

static void agrees_with_an_array(void **state)
{
    uint64_t model[500] = {0};
    struct map map = {0};
    for (int step = 0; step < 50000; step++) {
        uint32_t key = random_below(COUNT_OF(model));
        struct map_slot *slot = map_find(&map, key);
        assert_int_equal(slot ? slot->number : 0, model[key]);
        model[key] = random_below(3);
        if (model[key])
            map_put(&map, key)->number = model[key];
        else
            map_remove(&map, key);
    }
    size_t visited = 0, expected = 0;
    MAP_FOREACH(slot, &map) {
        assert_int_equal(slot->number, model[map_key(slot)]);
        visited++;
    }
    for (size_t key = 0; key < COUNT_OF(model); key++)
        expected += model[key] != 0;
    assert_int_equal(visited, expected);
    assert_int_equal(map.count, expected);
    map_deinit(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_an_array)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
