#include "client/query/ratios.h"
#include "client/remote/event_tables.h"
#include "client/view/views.h"
#include "tests/unit/client/scratch.h"
#include "tests/unit/client/stream_writer.h"

#define INTEL(number, revision)                                                                    \
    .vendor = "GenuineIntel", .family = 6, .model = (number), .stepping = (revision)
#define ZEN3 .vendor = "AuthenticAMD", .family = 25, .model = 1

static struct error *look_up(Pb__Lookup lookup, char *name, char **encoding)
{
    Pb__UnknownEvent unknown = PB__UNKNOWN_EVENT__INIT, *pointer = &unknown;
    Pb__Start start = PB__START__INIT;
    unknown.stem = name;
    lookup.events = &pointer;
    start.events = &name;
    lookup.n_events = start.n_events = 1;
    return event_tables_answer(&lookup, &start, encoding);
}

#define assert_encoded(name, expected, ...)                                                        \
    do {                                                                                           \
        g_autofree char *encoding = NULL;                                                          \
        assert_ok(look_up((Pb__Lookup){__VA_ARGS__}, name, &encoding));                            \
        assert_string_equal(encoding, expected);                                                   \
    } while (0)

static void an_event_that_the_agent_knows_can_still_be_sent(void **state)
{
    Pb__Start start = {.events = (char *[]){"cycles"}, .n_events = 1};
    g_autofree char *encoding = NULL;
    assert_ok(event_tables_answer(&(Pb__Lookup){INTEL(85, 4)}, &start, &encoding));
    assert_non_null(encoding);
    assert_string_equal(encoding, "");
}

static void names_are_those_of_the_targets_processor(void **state)
{
    assert_encoded("MEM_LOAD_RETIRED:L3_MISS", "r20d1", INTEL(85, 4));
    assert_encoded("MEM_LOAD_UOPS_RETIRED:L3_MISS:u=1", "r20d1:u", INTEL(63, 2));
    assert_encoded("FRONTEND_RETIRED:L2_MISS", "cpu/config=0x1c6,config1=0x13/", INTEL(106, 6));
    assert_encoded("RETIRED_INSTRUCTIONS", "rc0", ZEN3);

    char *none = NULL;
    assert_refused(look_up((Pb__Lookup){ZEN3}, "MEM_LOAD_RETIRED:L3_MISS", &none), "no such event");
    assert_refused(look_up((Pb__Lookup){INTEL(85, 7)}, "MEM_LOAD_RETIRED:L3_MIS", &none),
                   "did you mean 'MEM_LOAD_RETIRED:L3_MISS'");
    assert_refused(look_up((Pb__Lookup){INTEL(1, 0)}, "INST_RETIRED", &none),
                   "no names for its processor");
}

static double ratio(const char *key, const char *const *names, const double *values, size_t count)
{
    const struct ratio *found = ratios;
    while (!g_str_equal(found->key, key))
        found++;
    return ratio_value(found, &(struct event_counts){names, values, count});
}

static void the_top_down_categories_fill_the_slots(void **state)
{
    const char *names[] = {"slots-total", "slots-retired", "slots-frontend", "slots-backend",
                           "slots-recovery"};
    double values[] = {1000, 400, 100, 450, 20};
    assert_near(ratio("retiring_percent", names, values, 4), 40);
    assert_near(ratio("bad_speculation_percent", names, values, 4), 5);
    assert_true(isnan(ratio("backend_bound_percent", names, values, 3)));
    names[3] = "slots-issued";
    assert_near(ratio("bad_speculation_percent", names, values, 5), 7);
    assert_near(ratio("backend_bound_percent", names, values, 5), 43);
}

static void mix_metrics(Pb__Columns *columns)
{
    static uint32_t metrics[] = {WRITER_FAULTS, WRITER_CPU, WRITER_FAULTS};
    columns->samples[0]->metrics = metrics;
    columns->samples[0]->n_metrics = COUNT_OF(metrics);
}

static void write_multiplexed(double running)
{
    struct writer writer;
    writer_begin(&writer, &scratch, 0, PB__METRIC_KIND__METRIC_KIND_CPU_TIME, true);
    writer_thread(&writer, 0, 10, "app", "app");
    uint32_t module = writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_RUNTIME, "jit", 0);
    uint32_t hot = writer_frame(&writer, module, 0x100, "hot");
    uint32_t cold = writer_frame(&writer, module, 0x200, "cold");
    writer_sample(&writer, (struct row){.weight = 10, STACK(hot)});
    writer_sample(&writer, (struct row){.weight = 1000000, STACK(hot)});
    writer_sample(&writer, (struct row){.weight = 30, STACK(hot, cold)});
    Pb__Total total = PB__TOTAL__INIT, *pointer = &total;
    Pb__Totals totals = PB__TOTALS__INIT;
    total.name = "faults";
    total.count = 41;
    total.running = running;
    totals.events = &pointer;
    totals.n_events = 1;
    writer.batch.totals = &totals;
    writer.tamper = mix_metrics;
    writer_flush(&writer, 5000);
    writer_end(&writer, true);
}

static void assert_shown(view_fn *view, enum format format, const char *words)
{
    AUTO(profile_deinit) struct profile profile;
    struct names *names;
    assert_ok(profile_load(&scratch, &profile));
    assert_ok(names_load(&scratch, &profile, &(struct finalize_options){0}, &names));
    AUTO_FREE char *text = NULL;
    size_t size;
    struct view_options options = {.out = open_memstream(&text, &size), .format = format};
    assert_ok(view(&(struct query){&profile, names, &(struct filter){0}}, &options));
    fclose(options.out);
    names_destroy(names);
    if (!strstr(text, words))
        fail_msg("'%s' is not in:\n%s", words, text);
}

static void a_multiplexed_event_is_scaled_and_says_so(void **state)
{
    write_multiplexed(0.25);
    assert_shown(view_summary, FORMAT_TEXT, "faults: 160 in 2 samples, of 164 counted");
    assert_shown(view_summary, FORMAT_TEXT, "scaled from 25.0%");
    assert_shown(view_memory, FORMAT_CSV,
                 "self_s,faults\ncold,jit,0.000000000,120\nhot,jit,0.001000000,40\n");
    assert_shown(view_top_down, FORMAT_CSV, ",false,160\n");
}

static void an_event_that_never_ran_is_not_a_zero(void **state)
{
    write_multiplexed(NAN);
    assert_shown(view_summary, FORMAT_TEXT, "never had a counter");
    assert_shown(view_summary, FORMAT_JSON, "\"counted\": null");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_those_of_the_targets_processor),
        cmocka_unit_test(an_event_that_the_agent_knows_can_still_be_sent),
        cmocka_unit_test(the_top_down_categories_fill_the_slots),
        scratch_test(a_multiplexed_event_is_scaled_and_says_so),
        scratch_test(an_event_that_never_ran_is_not_a_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
