#include "agentd/space/address_space.h"
#include "agentd/space/binaries.h"
#include "tests/unit/unit.h"

#define ADDRESSES 64

static void count_forgotten(void *context, struct binary *binary)
{
    ++*(uint32_t *)context;
}

static void a_new_mapping_replaces_exactly_its_range(void **state)
{
    uint32_t forgotten = 0;
    struct binaries binaries = {.forget = count_forgotten, .context = &forgotten};
    struct address_space space = {0};
    struct frame model[ADDRESSES] = {0};
    for (int step = 0; step < 5000; step++) {
        uint64_t start = random_below(ADDRESSES), size = 1 + random_below(12);
        struct mapping mapping = {start, MIN(start + size, ADDRESSES), random_below(1000),
                                  binaries_add(&binaries, 0, "x", -1)};
        address_space_map(&space, &binaries, mapping);
        for (uint64_t at = start; at < mapping.end; at++)
            model[at] = (struct frame){mapping.binary, mapping.offset + at - start};
        for (uint64_t at = 0; at < ADDRESSES; at++) {
            const struct mapping *found = address_space_find(&space, at);
            assert_ptr_equal(found ? found->binary : NULL, model[at].binary);
            assert_int_equal(found ? found->offset + at - found->start : 0, model[at].offset);
        }
    }
    address_space_clear(&space, &binaries);
    assert_int_equal(forgotten, binaries.last_number);
    binaries_deinit(&binaries);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_new_mapping_replaces_exactly_its_range)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
