/* Attaches to this process's threads on a hybrid machine with 256 CPUs, few descriptors and a PMU
 * that is shared. */
#include "agentd/engine/perf/perf_attach.h"
#include "tests/unit/agentd/fake_machine.h"
#include "tests/unit/agentd/fake_ring.h"

#include <pthread.h>
#include <sys/resource.h>

#define CPUS 256
#define THREADS 16
#define OFFLINE_CPU 77
#define FIRST_OWNER 5000

enum {
    CPU_TIME,
    INSTRUCTIONS,
    BIG_ONLY,
    KINDS
};

static size_t kind_of(const struct opened *event)
{
    return event->attr.mmap                         ? CPU_TIME
           : event->attr.type == PERF_TYPE_HARDWARE ? INSTRUCTIONS
                                                    : BIG_ONLY;
}

static int refuse(const struct opened *event)
{
    return event->cpu == OFFLINE_CPU ? ENODEV : refuse_the_wrong_pmu(event);
}

static uint64_t share_the_counters(const struct opened *event)
{
    return kind_of(event) == INSTRUCTIONS ? 250 : 1000;
}

static void *idle(void *barrier)
{
    pthread_barrier_wait(barrier);
    return NULL;
}

static void assert_each_place_has_each_event_once(void)
{
    AUTO(map_deinit) struct map places = {0};
    size_t counts[KINDS] = {0};
    VEC_FOREACH(event, &machine.opened) {
        assert_false(event->attr.inherit_stat);
        uint64_t place = (uint64_t)event->tid << 32 | kind_of(event) << 16 | (uint64_t)event->cpu;
        assert_int_equal(map_put(&places, place)->number++, 0);
        assert_int_equal(event->ring, FIRST_OWNER + event->cpu);
        counts[kind_of(event)]++;
    }
    assert_int_equal(counts[CPU_TIME], THREADS * (CPUS - 1));
    assert_int_equal(counts[INSTRUCTIONS], THREADS * (CPUS - 1));
    assert_int_equal(counts[BIG_ONLY], THREADS * (FIRST_SMALL_CPU - 1));
}

static void attach_to_self(struct attachment attachment)
{
    pthread_t threads[THREADS - 1];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, idle, &barrier), 0);
    struct scope scope = {.kind = SCOPE_PIDS, .pids = {&(uint32_t){(uint32_t)getpid()}, 1, 1}};
    attachment.scope = &scope;
    size_t refused;
    assert_ok(perf_attach(&attachment, &scope.pids, &refused));
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

static void plan_events(struct event_plan *plan, struct perf_source *source)
{
    machine_put_hybrid();
    machine.refusal = refuse;
    machine.running_ns = share_the_counters;
    Pb__Start start = PB__START__INIT;
    start.events = (char *[]){"instructions", "cpu_core/event=0xc5/"};
    start.n_events = 2;
    assert_ok(event_plan_make(plan, &machine.pmus, &start));
    event_set_generic(&machine.pmus, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES,
                      &source->by_core);
    machine.opened.count = 0;
}

static void every_thread_is_covered_on_every_online_cpu(void **state)
{
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}), 0);
    AUTO(event_plan_deinit) struct event_plan plan;
    struct perf_source source = {0};
    plan_events(&plan, &source);
    struct ring each[CPUS];
    int owners[CPUS];
    AUTO(event_set_deinit) struct event_set set = {.events = &plan.events};
    for (int cpu = 0; cpu < CPUS; cpu++) {
        each[cpu] = fake_ring_create((uint32_t)cpu, KIB);
        owners[cpu] = FIRST_OWNER + cpu;
        VEC_PUSH(&set.cpus, cpu);
    }
    event_set_init(&set);
    struct perf_rings rings = {.rings = each, .owners = owners, .count = CPUS};
    AUTO(perf_parser_deinit)
    struct perf_parser parser = {.source = &source, .planned = &plan.events};
    assert_ok(queue_create(&parser.queue));
    AUTO(keeper_deinit) struct keeper keeper = {0};
    attach_to_self((struct attachment){.attr = {.mmap = 1, .inherit = 1, .sample_period = 1},
                                       .rings = &rings,
                                       .parser = &parser,
                                       .events = &keeper,
                                       .others = &set,
                                       .others_rate = 100});

    assert_each_place_has_each_event_once();
    Pb__Total **totals = event_set_read(&set, &keeper)->events;
    assert_true(totals[0]->count == 250 * THREADS * (CPUS - 1) && totals[0]->running == 0.25);
    assert_true(totals[1]->count == 1000 * THREADS * (FIRST_SMALL_CPU - 1));
    assert_true(totals[1]->running == 1);
    queue_destroy(parser.queue);
    for (size_t cpu = 0; cpu < CPUS; cpu++)
        fake_ring_destroy(&each[cpu]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {machine_test(every_thread_is_covered_on_every_online_cpu)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
