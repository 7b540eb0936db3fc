#include "agentd/engine/events/event_plan.h"
#include "tests/unit/agentd/fake_machine.h"

static struct unknown_name unknown;

static struct named_event parsed(const char *name)
{
    struct named_event event;
    assert_ok(event_parse(&machine.pmus, name, "", &event, &unknown));
    return event;
}

static void assert_code(const char *name, uint32_t type, uint64_t config, uint64_t config1)
{
    struct named_event event = parsed(name);
    assert_int_equal(event.code_count, 1);
    assert_int_equal(event.codes[0].type, type);
    assert_int_equal(event.codes[0].config[0], config);
    assert_int_equal(event.codes[0].config[1], config1);
}

static struct error *availability(const char *name)
{
    return event_availability(&machine.pmus, name, USE_SAMPLING);
}

static void put_server(void)
{
    machine_put_x86_pmu(DEVICES "cpu", "4");
    machine_put(DEVICES "cpu", "events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
    machine_put_x86_pmu(DEVICES "power", "20");
    machine_put(DEVICES "power", "cpumask", "0,64");
    machine_put(DEVICES "power", "events/energy-pkg", "event=0x02");
    machine_put(DEVICES "power", "events/energy-pkg.scale", "2.5e-10");
    machine_put(DEVICES "power", "events/energy-pkg.unit", "Joules");
    machine_put("sys/kernel/debug/tracing/events", "sched/sched_wakeup/id", "321");
}

static void every_kind_of_name_has_its_code(void **state)
{
    put_server();
    assert_code("instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 0);
    assert_code("faults:u", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, 0);
    assert_code("dTLB-store-misses", PERF_TYPE_HW_CACHE, 0x10103, 0);
    assert_code("LLC-loads", PERF_TYPE_HW_CACHE, 0x2, 0);
    assert_code("r20d1:pp", PERF_TYPE_RAW, 0x20d1, 0);
    assert_code("cpu/event=0x1a0,umask=30,inv/k", 4, 0x100801ea0, 0);
    assert_code("cpu/mem-loads,ldlat=64/", 4, 0x1cd, 64);
    assert_code("cpu/config=0x1b7,config1=0x10001/", 4, 0x1b7, 0x10001);
    assert_code("energy-pkg", 20, 2, 0);
    assert_code("sched:sched_wakeup", PERF_TYPE_TRACEPOINT, 321, 0);

    struct named_event event = parsed("cycles:upp");
    assert_true(event.user && !event.kernel && event.precise == 2);
    event = parsed("power/energy-pkg/");
    assert_true(event.codes[0].shared && event.codes[0].scale == 2.5e-10);
    assert_string_equal(event.codes[0].unit, "Joules");
}

static void a_mistake_is_named_with_what_was_meant(void **state)
{
    put_server();
    const char *slips[][2] = {{"cylces:u", "cycles"},
                              {"cache_misses", "cache-misses"},
                              {"instr", "instructions"},
                              {"L1-dcache-load-miss", "L1-dcache-load-misses"},
                              {"mem-load", "mem-loads"},
                              {"sched:sched_wakup", "sched:sched_wakeup"},
                              {"bananas", ""}};
    for (size_t i = 0; i < COUNT_OF(slips); i++) {
        assert_int_equal(parsed(slips[i][0]).code_count, 0);
        assert_string_equal(unknown.nearest.name, slips[i][1]);
    }
    assert_refused(availability("cpu/umaks=1/"), "did you mean 'umask'");
    assert_refused(availability("cpu/umask=256/"), "too large");
    assert_refused(availability("cpu/umask=x/"), "needs a number");
    assert_refused(availability("cpu/event=1"), "write a PMU's event as");
    assert_refused(availability("gpu/event=1/"), "no PMU called gpu");
    assert_refused(availability("cycles:pppp"), "highest precision");
    assert_refused(availability("energy-pkg"), "sonde stat -a");
}

static int refuse_as_a_plain_pmu_to_a_user(const struct opened *event)
{
    if (!event->attr.exclude_kernel)
        return EACCES;
    return event->attr.precise_ip > 1               ? EOPNOTSUPP
           : event->attr.type == PERF_TYPE_HW_CACHE ? ENOENT
                                                    : 0;
}

static void what_was_asked_for_is_never_lessened(void **state)
{
    machine.refusal = refuse_as_a_plain_pmu_to_a_user;
    struct named_event event = parsed("cycles:P");
    assert_ok(event_check(&event, USE_SAMPLING));
    assert_true(event.user_only && event.precise == 1);
    assert_refused(availability("cycles:pp"), "use fewer p");
    assert_refused(availability("cycles:k"), "--sudo");
    assert_refused(availability("context-switches"), "--sudo");
    assert_refused(availability("LLC-loads"), "PMU does not have it");
}

static void plan(struct event_plan *made, char *analysis, uint64_t period)
{
    Pb__Start start = PB__START__INIT;
    start.analysis = analysis;
    start.period = period;
    assert_ok(event_plan_make(made, &machine.pmus, &start));
}

static const struct named_event *find(const struct event_plan *made, const char *name)
{
    VEC_FOREACH(event, &made->events) {
        if (strcmp(event->name, name) == 0)
            return event;
    }
    return NULL;
}

static bool says(const struct event_plan *made, const char *words)
{
    VEC_FOREACH(notice, &made->notices) {
        if (strstr(*notice, words))
            return true;
    }
    return false;
}

static void each_kind_of_core_gets_its_own_code(void **state)
{
    machine_put_hybrid();
    machine.refusal = refuse_the_wrong_pmu;
    AUTO(event_plan_deinit) struct event_plan uarch, memory;
    plan(&uarch, "uarch", 50);
    const struct named_event *event = find(&uarch, "instructions");
    assert_int_equal(event_code_on(event, 3)->config[0], (uint64_t)BIG_TYPE << 32 | 1);
    assert_int_equal(event_code_on(event, 200)->config[0], (uint64_t)SMALL_TYPE << 32 | 1);
    assert_int_equal(event->period, FLOOR_EVERY_CYCLE);
    assert_true(says(&uarch, "the period of branch-misses is raised to 10000,"));
    assert_int_equal(event_code_on(find(&uarch, "slots-backend"), 3)->config[0], 0x2a4);
    assert_null(event_code_on(find(&uarch, "slots-backend"), 200));
    assert_true(says(&uarch, "slots-backend leaves out what runs on the cores of cpu_atom"));

    plan(&memory, "memory", 0);
    event = find(&memory, "mem-loads");
    assert_true(event->loads && event->precise == MOST_PRECISE);
    assert_int_equal(event_code_on(event, 3)->leader, 0x8203);
    assert_int_equal(event_code_on(event, 200)->leader, 0);
    assert_int_equal(event_code_on(event, 200)->config[1], 30);
    assert_string_equal(memory.metrics.items[event->metric - 1 + LOAD_FROM_RAM].name, "loads-ram");
}

static int refuse_a_pmu_in_the_config(const struct opened *event)
{
    return event->attr.config >> PERF_PMU_TYPE_SHIFT ? ENOENT : 0;
}

static void an_older_kernel_chooses_the_pmu_by_the_cpu(void **state)
{
    machine_put_hybrid();
    machine.refusal = refuse_a_pmu_in_the_config;
    struct named_event event = parsed("instructions");
    assert_ok(event_check(&event, USE_SAMPLING));
    assert_int_equal(event_code_on(&event, 200)->config[0], PERF_COUNT_HW_INSTRUCTIONS);
}

static void slots_are_counted_as_each_pmu_allows(void **state)
{
    AUTO(event_plan_deinit) struct event_plan none, arm, zen;
    machine_put(DEVICES "armv8_pmuv3_0", "type", "8");
    machine_put(DEVICES "armv8_pmuv3_0", "cpus", "0-63");
    machine_put(DEVICES "armv8_pmuv3_0", "format/event", "config:0-15");
    plan(&none, "uarch", 0);
    assert_true(says(&none, "left out the top-down categories"));

    machine_put(DEVICES "armv8_pmuv3_0", "caps/slots", "0x00000008");
    machine_put(DEVICES "armv8_pmuv3_0", "events/cpu_cycles", "event=0x0011");
    machine_put(DEVICES "armv8_pmuv3_0", "events/stall_slot_backend", "event=0x003d");
    plan(&arm, "uarch", 0);
    assert_true(find(&arm, "slots-total")->codes[0].scale == 8);
    assert_int_equal(find(&arm, "slots-backend")->codes[0].config[0], 0x3d);

    machine_put_x86_pmu(DEVICES "cpu", "4");
    machine_put("proc", "cpuinfo", "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 17");
    plan(&zen, "uarch", 0);
    assert_true(find(&zen, "slots-total")->codes[0].scale == 6);
    assert_int_equal(find(&zen, "slots-frontend")->codes[0].config[0], 0x1000001a0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        machine_test(every_kind_of_name_has_its_code),
        machine_test(a_mistake_is_named_with_what_was_meant),
        machine_test(what_was_asked_for_is_never_lessened),
        machine_test(each_kind_of_core_gets_its_own_code),
        machine_test(an_older_kernel_chooses_the_pmu_by_the_cpu),
        machine_test(slots_are_counted_as_each_pmu_allows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
