#include "tests/unit/agentd/fake_ring.h"

#define RINGS 5

struct world {
    struct ring rings[RINGS];
    uint64_t written, seen;
    int writes_left; /* while it is being read */
};

/* The body repeats the record's time, so that a torn copy shows. The last ring stays idle. */
static void write_one(struct world *world)
{
    uint64_t body[12], time = world->written + 1;
    for (size_t i = 0; i < COUNT_OF(body); i++)
        body[i] = time;
    world->written += fake_ring_add(&world->rings[random_below(RINGS - 1)],
                                    random_below(2) ? PERF_RECORD_SAMPLE : PERF_RECORD_MMAP2,
                                    (struct sample_id){.time = time}, body,
                                    random_below(COUNT_OF(body)) * sizeof(*body));
}

static void check_next(void *context, struct ring_record *record)
{
    struct world *world = context;
    assert_int_equal(record->id.time, ++world->seen);
    while (record->body.at < record->body.end)
        assert_int_equal(ring_u64(&record->body), world->seen);
    assert_int_equal(ring_u64(&record->body), 0);
    assert_true(record->body.failed);
    if (world->writes_left-- > 0)
        write_one(world);
}

static void gives_every_record_once_in_time_order(void **state)
{
    struct world world = {0};
    for (uint32_t i = 0; i < RINGS; i++)
        world.rings[i] = fake_ring_create(i, 1024);
    for (int round = 0; round < 3000; round++) {
        for (uint32_t count = random_below(30); count > 0; count--)
            write_one(&world);
        uint64_t due = world.written;
        world.writes_left = (int)random_below(4);
        rings_merge(world.rings, RINGS, check_next, &world);
        assert_true(world.seen >= due);
    }
    assert_true(world.seen > 30000);
    for (size_t i = 0; i < RINGS; i++)
        fake_ring_destroy(&world.rings[i]);
}

static void count(void *context, struct ring_record *record)
{
    ++*(int *)context;
}

static void a_record_of_no_size_does_not_stall_it(void **state)
{
    struct ring ring = fake_ring_create(0, 1024);
    uint8_t zeroes[64] = {0};
    int seen = 0;
    fake_ring_put(&ring, zeroes, sizeof(zeroes));
    rings_merge(&ring, 1, count, &seen);
    assert_true(fake_ring_add(&ring, PERF_RECORD_SAMPLE, (struct sample_id){0}, NULL, 0));
    rings_merge(&ring, 1, count, &seen);
    assert_int_equal(seen, 1);
    fake_ring_destroy(&ring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_every_record_once_in_time_order),
        cmocka_unit_test(a_record_of_no_size_does_not_stall_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
