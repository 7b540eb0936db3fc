#include "agentd/engine/perf/perf_parse.h"
#include "common/clock.h"
#include "tests/unit/agentd/fake_ring.h"

struct bench {
    struct perf_source source;
    struct perf_parser parser;
    struct ring ring;
    uint64_t samples, weight, lost, lost_since, ran;
    uint32_t stack_size;
    bool window_full;
    struct record_sample last;
};

static int set_up(void **state)
{
    struct bench *bench = *state = NEW(struct bench);
    bench->source.per_second = NS_PER_S;
    bench->parser = (struct perf_parser){
        .source = &bench->source, .arch = arch_native(), .current.period = NS_PER_MS};
    assert_ok(queue_create(&bench->parser.queue));
    bench->ring = fake_ring_create(0, 128 * KIB);
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    queue_destroy(bench->parser.queue);
    perf_parser_deinit(&bench->parser);
    fake_ring_destroy(&bench->ring);
    free(bench);
    return 0;
}

static void add(struct bench *bench, uint32_t type, uint64_t id, uint64_t time, const void *body,
                size_t size)
{
    struct sample_id who = {.pid = 7, .tid = 7, .time = time, .id = id};
    assert_true(fake_ring_add(&bench->ring, type, who, body, size));
    queue_open(bench->parser.queue);
    rings_merge(&bench->ring, 1, perf_parse, &bench->parser);
    queue_close(bench->parser.queue);
}

static void add_sample(struct bench *bench, uint64_t id, uint64_t time, size_t window, size_t valid)
{
    static uint64_t body[8192];
    body[0] = PERF_SAMPLE_REGS_ABI_NONE;
    body[1] = window;
    body[2 + window / 8] = valid;
    add(bench, PERF_RECORD_SAMPLE, id, time, body, 24 + window);
}

static void tally(void *context, const struct record *record)
{
    struct bench *bench = context;
    if (record->type == RECORD_SAMPLE) {
        bench->samples++;
        bench->last = record->sample;
        bench->weight += record->sample.weight;
        bench->stack_size = record->sample.stack_size;
        bench->window_full = record->sample.window_full;
    } else if (record->type == RECORD_RAN) {
        bench->ran += record->ran_ns;
    } else if (record->type == RECORD_LOSS) {
        bench->lost += record->loss.samples;
        bench->lost_since = record->loss.since_ns;
    }
}

static struct bench *consume(struct bench *bench)
{
    queue_consume(bench->parser.queue, tally, bench);
    return bench;
}

static void keeps_only_the_valid_part_of_the_window(void **state)
{
    add_sample(*state, 1, 1, 4096, 200);
    assert_int_equal(consume(*state)->stack_size, 200);
    assert_false(consume(*state)->window_full);
    add_sample(*state, 1, 2, 4096, 4096);
    assert_true(consume(*state)->window_full);
}

static void a_hand_over_counts_each_moment_once(void **state)
{
    struct bench *bench = *state;
    bench->parser.previous = (struct generation){0, 0, 1};
    bench->parser.current = (struct generation){.first_id = 50, .since_ns = 61, .period = 1000};
    for (uint64_t time = 1; time <= 100; time++) {
        add_sample(bench, 10, time, 8, 8);
        add_sample(bench, 50, time, 8, 8);
    }
    assert_int_equal(consume(bench)->samples, 100);
    assert_int_equal(bench->weight, 60 + 40 * 1000);
}

static void a_thread_with_two_events_is_counted_once(void **state)
{
    struct bench *bench = *state;
    bench->parser.overlapping = true;
    for (uint64_t time = 1; time <= 100; time++) {
        add_sample(bench, 11, time, 8, 8);
        add_sample(bench, 12, time, 8, 8);
    }
    assert_int_equal(consume(bench)->samples, 100);

    uint32_t exit[6] = {7, 1, 7, 1}; /* and the next thread with its id may have either */
    add(bench, PERF_RECORD_EXIT, 11, 101, exit, sizeof(exit));
    add_sample(bench, 12, 102, 8, 8);
    assert_int_equal(consume(bench)->samples, 101);
}

static void an_absurd_cpu_does_not_lengthen_an_exit(void **state)
{
    struct bench *bench = *state;
    bench->parser.overlapping = true;
    struct ring_record sample = {.ring = &bench->ring,
                                 .header.type = PERF_RECORD_SAMPLE,
                                 .id = {.pid = 7, .tid = 7, .id = 11, .cpu = INT32_MAX},
                                 .body.ring = &bench->ring};
    perf_parse(&bench->parser, &sample);
    assert_int_equal(bench->parser.cpu_limit, 1);
}

static void add_switch(struct bench *bench, uint64_t time, uint16_t misc)
{
    struct ring_record record = {.ring = &bench->ring,
                                 .header = {PERF_RECORD_SWITCH, misc, 0},
                                 .id = {.pid = 7, .tid = 7, .time = time}};
    queue_open(bench->parser.queue);
    perf_parse(&bench->parser, &record);
    queue_close(bench->parser.queue);
}

static void an_exited_thread_has_the_time_of_its_turns_once(void **state)
{
    uint32_t task[6] = {7, 1, 7, 1};
    ((struct bench *)*state)->parser.switches = true;
    add(*state, PERF_RECORD_FORK, 1, 1, task, sizeof(task));
    add_switch(*state, 10, 0);
    add_switch(*state, 30, PERF_RECORD_MISC_SWITCH_OUT);
    add_switch(*state, 30, PERF_RECORD_MISC_SWITCH_OUT);
    add_switch(*state, 100, 0);
    add(*state, PERF_RECORD_EXIT, 1, 105, task, sizeof(task));
    add(*state, PERF_RECORD_EXIT, 2, 105, task, sizeof(task));
    assert_int_equal(consume(*state)->ran, 25);
}

static void a_partial_inheritance_is_passed_on(void **state)
{
    struct bench *bench = *state;
    bench->parser.attaching = true;
    bench->parser.opening_until_ns = 10;
    const uint32_t forks[][6] = {{7, 7, 8, 7}, {7, 7, 9, 8}, {7, 7, 10, 7}, {7, 7, 11, 10}};
    for (size_t i = 0; i < COUNT_OF(forks); i++)
        add(bench, PERF_RECORD_FORK, 1, 10 + i, forks[i], sizeof(forks[i]));
    assert_int_equal(map_put(&bench->parser.births, 9)->number, 0);
    assert_int_equal(map_put(&bench->parser.births, 11)->number, 13);
}

static void losses_are_counted_and_placed(void **state)
{
    uint64_t lost[] = {1, 42};
    add_sample(*state, 1, 500, 8, 8);
    add(*state, PERF_RECORD_LOST, 1, 900, lost, sizeof(lost));
    assert_int_equal(consume(*state)->lost, 42);
    assert_int_equal(consume(*state)->lost_since, 500);

    add(*state, PERF_RECORD_THROTTLE, 1, NS_PER_MS, NULL, 0);
    add(*state, PERF_RECORD_UNTHROTTLE, 1, 4 * NS_PER_MS, NULL, 0);
    assert_int_equal(consume(*state)->lost, 45);
}

static void switches_that_a_full_ring_drops_are_not_samples(void **state)
{
    struct bench *bench = *state;
    for (uint64_t time = 1; time <= 100; time++) {
        if (time % 10)
            add(bench, PERF_RECORD_SWITCH, 1, time, NULL, 0);
        else
            add_sample(bench, 1, time, 8, 8);
    }
    uint64_t lost[] = {1, 500};
    bench->ring.choked = true;
    add(bench, PERF_RECORD_LOST, 1, 900, lost, sizeof(lost));
    assert_int_equal(consume(bench)->lost, 50);
}

/* Pays for turns at that rate, which take half of the time. */
static bool overspends(struct switch_budget *budget, uint64_t per_second, uint64_t from_ms,
                       uint64_t to_ms)
{
    uint64_t step = NS_PER_S / per_second;
    for (uint64_t time = from_ms * NS_PER_MS; time < to_ms * NS_PER_MS; time += step)
        switch_budget_pay(budget, time, step / 2);
    return budget->spent;
}

static void only_lasting_bustle_spends_the_budget_for_switches(void **unused)
{
    assert_true(overspends(&(struct switch_budget){0}, 50000, 1000, 1100));
    struct switch_budget budget = {0};
    assert_false(overspends(&budget, 5000, 1000, 60000));
    assert_false(overspends(&budget, 50000, 60000, 60500));
    assert_true(overspends(&budget, 50000, 60500, 62000));
}

static void a_full_queue_sheds_samples_and_counts_them(void **state)
{
    struct bench *bench = *state;
    for (uint64_t time = 1; time <= 200; time++)
        add_sample(bench, 1, time, 60000, 60000);
    assert_in_range(consume(bench)->lost, 100, 199);
    assert_int_equal(bench->samples + bench->lost, 200);
}

static void expect(struct bench *bench, struct named_event *event, uint64_t id)
{
    static event_list planned;
    planned = (event_list){event, 1, 1};
    bench->parser.planned = &planned;
    perf_parser_expect(&bench->parser, id, event, &event->codes[1]);
}

static void an_event_is_weighed_by_its_own_period_and_scale(void **state)
{
    struct bench *bench = *state;
    struct named_event event = {.metric = 3, .codes = {{.scale = 1}, {.scale = 4}}};
    expect(bench, &event, 9);
    bench->parser.overlapping = true;
    uint64_t body[] = {250, PERF_SAMPLE_REGS_ABI_NONE, 8, 0, 8};
    add_sample(bench, 8, 1, 8, 8);
    add(bench, PERF_RECORD_SAMPLE, 9, 2, body, sizeof(body));
    assert_int_equal(consume(bench)->samples, 2);
    assert_int_equal(bench->last.metric, 3);
    assert_int_equal(bench->last.weight, 1000);

    event.period = 7;
    add_sample(bench, 9, 3, 8, 8);
    assert_int_equal(consume(bench)->last.weight, 28);
}

static void a_load_has_its_latency_and_source(void **state)
{
    struct bench *bench = *state;
    struct named_event event = {.metric = 1, .loads = true, .period = 5, .codes[1].scale = 1};
    expect(bench, &event, 9);
    const uint64_t hit = PERF_MEM_S(LVL, HIT);
    const uint64_t cases[][2] = {
        {hit | PERF_MEM_S(LVL, LFB), LOAD_FROM_L1},
        {hit | PERF_MEM_S(LVL, L2) | PERF_MEM_S(LVLNUM, L2), LOAD_FROM_L2},
        {hit | PERF_MEM_S(LVL, L3), LOAD_FROM_L3},
        {PERF_MEM_S(LVLNUM, RAM), LOAD_FROM_RAM},
        {hit | PERF_MEM_S(LVLNUM, RAM) | PERF_MEM_S(REMOTE, REMOTE), LOAD_FROM_REMOTE},
        {PERF_MEM_S(LVL, MISS) | PERF_MEM_S(LVL, L3) | PERF_MEM_S(LVLNUM, L3), LOAD_FROM_OTHER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t body[] = {PERF_SAMPLE_REGS_ABI_NONE, 16, 0, 0, 8, 300 + i, cases[i][0]};
        add(bench, PERF_RECORD_SAMPLE, 9, i + 1, body, sizeof(body));
        assert_int_equal(consume(bench)->last.load_cycles, 300 + i);
        assert_int_equal(bench->last.load_source, cases[i][1]);
    }
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(keeps_only_the_valid_part_of_the_window),
        TEST(a_hand_over_counts_each_moment_once),
        TEST(a_thread_with_two_events_is_counted_once),
        TEST(an_absurd_cpu_does_not_lengthen_an_exit),
        TEST(an_exited_thread_has_the_time_of_its_turns_once),
        TEST(a_partial_inheritance_is_passed_on),
        TEST(losses_are_counted_and_placed),
        TEST(switches_that_a_full_ring_drops_are_not_samples),
        TEST(only_lasting_bustle_spends_the_budget_for_switches),
        TEST(an_event_is_weighed_by_its_own_period_and_scale),
        TEST(a_load_has_its_latency_and_source),
        TEST(a_full_queue_sheds_samples_and_counts_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
