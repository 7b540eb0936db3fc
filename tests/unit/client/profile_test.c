#include "client/store/profile.h"
#include "tests/unit/client/scratch.h"
#include "tests/unit/client/stream_writer.h"

#define CPU_TIME PB__METRIC_KIND__METRIC_KIND_CPU_TIME
#define CYCLES PB__METRIC_KIND__METRIC_KIND_CPU_CYCLES
#define JOURNAL "r000.sonde/streams/0"
#define LOAD(profile)                                                                              \
    AUTO(profile_deinit) struct profile profile;                                                   \
    assert_ok(profile_load(&scratch, &profile))

static struct writer writer;

static void define(void)
{
    writer_thread(&writer, 1, 7, "main", "app");
    uint32_t module = writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_RUNTIME, "/jit", 0);
    writer_frame(&writer, module, 0x200, "outer");
    writer_frame(&writer, module, 0x100, "hot");
}

static void begin(Pb__MetricKind kind, bool kernel_sampled)
{
    unlink(JOURNAL);
    writer_begin(&writer, &scratch, 0, kind, kernel_sampled);
    define();
}

static void add_samples(size_t count, uint64_t from_us)
{
    for (size_t i = 0; i < count; i++)
        writer_sample(&writer, (struct row){.time_us = from_us + i * 1000, STACK(0, 1)});
}

struct totals {
    double sampled, kernel, unsampled;
    size_t samples;
};

static struct totals totals_before(const struct profile *profile, uint64_t end_us)
{
    struct totals totals = {0};
    VEC_FOREACH(sample, &profile->metrics.items[METRIC_CPU].samples) {
        if (sample->time_us >= end_us)
            continue;
        totals.samples += !node_is_pseudo(sample->node);
        *(sample->node == NODE_KERNEL      ? &totals.kernel
          : sample->node == NODE_UNSAMPLED ? &totals.unsampled
                                           : &totals.sampled) += sample->weight;
    }
    return totals;
}

static struct totals totals_of(const struct profile *profile)
{
    return totals_before(profile, UINT64_MAX);
}

static void cpu_time_adds_up_to_the_accounting(void **state)
{
    /* Each sample weighs a million: 1 ms, or half of that in cycles at the nominal rate. */
    static const struct {
        Pb__MetricKind kind;
        bool kernel_sampled;
        size_t samples, lost;
        uint64_t total_us, system_us;
        struct totals expected;
    } cases[] = {
        {CPU_TIME, true, 100, 0, 0, 0, {0.1, 0, 0, 100}},
        {CPU_TIME, true, 100, 0, 80000, 0, {0.08, 0, 0, 100}},
        {CPU_TIME, true, 100, 0, 150000, 0, {0.1, 0, 0.05, 100}},
        {CPU_TIME, false, 100, 0, 150000, 0, {0.1, 0.049, 0.001, 100}},
        {CPU_TIME, false, 100, 20, 150000, 0, {0.1, 0.029, 0.021, 100}},
        {CPU_TIME, false, 100, 90, 150000, 0, {0.1, 0, 0.05, 100}},
        {CPU_TIME, false, 0, 0, 400, 0, {0, 0, 0.0004, 0}},
        {CYCLES, true, 100, 0, 300000, 0, {0.3, 0, 0, 100}},
        {CYCLES, false, 100, 0, 300000, 100000, {0.2, 0.1, 0, 100}},
        {CYCLES, false, 0, 0, 300000, 100000, {0, 0.1, 0.2, 0}},
        {CYCLES, true, 100, 0, 0, 0, {0.05, 0, 0, 100}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin(cases[i].kind, cases[i].kernel_sampled);
        add_samples(cases[i].samples, 0);
        writer_loss(&writer, PB__LOSS_CAUSE__LOSS_CAUSE_RING, cases[i].lost, 0, 1);
        if (cases[i].total_us)
            writer_account(&writer, 0, cases[i].total_us, cases[i].system_us);
        writer_flush(&writer, 500000);
        writer_end(&writer, true);
        LOAD(profile);
        struct totals totals = totals_of(&profile);
        assert_near(totals.sampled, cases[i].expected.sampled);
        assert_near(totals.kernel, cases[i].expected.kernel);
        assert_near(totals.unsampled, cases[i].expected.unsampled);
        assert_int_equal(totals.samples, cases[i].expected.samples);
    }
}

static void the_remainder_lies_where_the_samples_fell_short(void **state)
{
    begin(CPU_TIME, true);
    add_samples(1000, 0);
    writer_account(&writer, 0, 1000000, 0);
    writer_flush(&writer, 1000000);
    writer_account(&writer, writer_thread(&writer, 1, 7, "renamed", "app"), 1000000, 0);
    writer_flush(&writer, 2000000);
    writer_end(&writer, true);
    LOAD(profile);
    assert_near(totals_before(&profile, 1000000).unsampled, 0);
    assert_near(totals_before(&profile, 1500000).unsampled, 0.5);
    assert_near(totals_of(&profile).unsampled, 1);
    assert_int_equal(profile.threads.items[0].life, profile.threads.items[1].life);
}

static void samples_after_the_last_accounting_count_if_it_was_cut_short(void **state)
{
    for (int finished = 0; finished < 2; finished++) {
        begin(CPU_TIME, true);
        add_samples(100, 0);
        writer_account(&writer, 0, 90000, 0);
        writer_flush(&writer, 100000);
        add_samples(10, 100000);
        writer_flush(&writer, 200000);
        writer_end(&writer, finished);
        LOAD(profile);
        assert_near(totals_of(&profile).sampled, finished ? 0.09 : 0.1);
    }
}

/* Three segments of two batches of ten samples. `ends` gets where each batch ends. */
static GBytes *write_segments(size_t ends[6])
{
    begin(CPU_TIME, true);
    for (size_t i = 0; i < 6; i++) {
        if (i && i % 2 == 0) {
            writer_new_segment(&writer);
            define();
        }
        add_samples(10, i * 1000000);
        ends[i] = writer_flush(&writer, (i + 1) * 1000000);
    }
    writer_end(&writer, true);
    char *bytes;
    size_t size;
    assert_true(g_file_get_contents(JOURNAL, &bytes, &size, NULL));
    return g_bytes_new_take(bytes, size);
}

static void segments_are_merged(void **state)
{
    size_t ends[6];
    g_bytes_unref(write_segments(ends));
    LOAD(profile);
    assert_true(profile.streams.items[0].finished);
    assert_int_equal(profile.streams.items[0].stream_bytes, 1234);
    assert_int_equal(profile.threads.count, 1);
    assert_int_equal(profile.modules.count, 1);
    assert_int_equal(profile.modules.items[0].symbols.count, 2);
    assert_string_equal(profile.modules.items[0].symbols.items[0].name, "hot");
    assert_int_equal(profile.locations.count, 2);
    assert_int_equal(profile.locations.items[1].offset, 0x100);
    assert_int_equal(profile.nodes.count, NODE_FIRST_FRAME + 2);
    assert_int_equal(profile.metrics.items[METRIC_CPU].samples.items[59].time_us, 5009000);
}

static void a_cut_at_any_byte_keeps_the_whole_batches(void **state)
{
    size_t ends[6];
    g_autoptr(GBytes) journal = write_segments(ends);
    for (size_t size = g_bytes_get_size(journal), batches = 6; size--;) {
        assert_int_equal(truncate(JOURNAL, (off_t)size), 0);
        batches -= batches && size < ends[batches - 1];
        LOAD(profile);
        assert_int_equal(totals_of(&profile).samples, 10 * batches);
        assert_false(profile.streams.items[0].finished);
        assert_int_equal(profile.streams.items[0].stream_bytes, size);
        assert_null(profile.damage);
    }
}

static void damage_costs_the_rest_of_one_segment(void **state)
{
    size_t ends[6], size;
    g_autofree uint8_t *bytes = g_bytes_unref_to_data(write_segments(ends), &size);
    for (size_t at = ends[0], batch = 1; at < ends[5]; batch += ++at == ends[batch]) {
        bytes[at] ^= 0x10;
        assert_true(g_file_set_contents_full(JOURNAL, (char *)bytes, (gssize)size, 0, 0600, NULL));
        bytes[at] ^= 0x10;
        LOAD(profile);
        assert_int_equal(totals_of(&profile).samples, batch % 2 ? 50 : 40);
        assert_false(profile.streams.items[0].finished);
        assert_non_null(profile.damage);
        if (batch == 2)
            assert_non_null(strstr(profile.damage, "from 2.0 s to 4.0 s"));
    }
    bytes[10] ^= 1;
    assert_true(g_file_set_contents(JOURNAL, (char *)bytes, (gssize)size, NULL));
    AUTO(profile_deinit) struct profile profile;
    assert_refused(profile_load(&scratch, &profile), "header is damaged");
}

static size_t fault;

static void break_columns(Pb__Columns *columns)
{
    Pb__Samples *rows = columns->samples[0];
    size_t *lengths[] = {&columns->n_thread_pid,
                         &columns->n_thread_tid,
                         &columns->n_thread_name,
                         &columns->n_thread_process,
                         &columns->n_frame_offset,
                         &columns->n_node_frame,
                         &rows->n_cpu,
                         &rows->n_time,
                         &rows->n_stack,
                         &rows->n_grow,
                         &rows->n_thread,
                         &columns->cpu_times->n_total_us};
    uint32_t *ids[] = {&columns->symbols[0]->module,
                       &columns->frame_module[1],
                       &columns->node_frame[1],
                       &rows->metric,
                       &rows->thread[9],
                       &rows->stack[9],
                       &rows->grow[9],
                       &columns->cpu_times->thread[0]};
    if (fault < COUNT_OF(lengths))
        --*lengths[fault];
    else
        *ids[(fault - COUNT_OF(lengths)) / 2] = fault % 2 ? UINT32_MAX : 34;
}

static void a_wrong_id_or_length_voids_its_batch(void **state)
{
    for (fault = 0; fault < 12 + 2 * 8; fault++) {
        begin(CPU_TIME, true);
        add_samples(10, 0);
        writer_account(&writer, 0, 10000, 0);
        writer.tamper = break_columns;
        writer_flush(&writer, 10000);
        writer_end(&writer, true);
        LOAD(profile);
        assert_non_null(profile.damage);
        assert_int_equal(profile.metrics.items[METRIC_CPU].samples.count, 0);
    }
}

static void use_unused_frames(Pb__Columns *columns)
{
    /* The stacks are (1), (0), (2, 3): each of the last three is the lowest not yet used. */
    memset(columns->node_frame + 1, 0, 3 * sizeof(*columns->node_frame));
}

static void zero_means_the_lowest_unused_frame(void **state)
{
    begin(CPU_TIME, true);
    writer_frame(&writer, 0, 0x300, NULL);
    writer_frame(&writer, 0, 0x400, NULL);
    writer_sample(&writer, (struct row){STACK(1)});
    writer_sample(&writer, (struct row){STACK(0)});
    writer_sample(&writer, (struct row){STACK(2, 3)});
    writer.tamper = use_unused_frames;
    writer_flush(&writer, 1);
    writer_end(&writer, true);
    LOAD(profile);
    const uint32_t expected[] = {1, 0, 2, 3};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(profile.nodes.items[NODE_FIRST_FRAME + i].location, expected[i]);
}

static void rows_of_an_unknown_kind_still_grow_nodes(void **state)
{
    begin(CPU_TIME, true);
    writer.metric = WRITER_FUTURE;
    add_samples(5, 0);
    writer_flush(&writer, 5000);
    writer.metric = WRITER_CPU;
    add_samples(3, 5000);
    writer_flush(&writer, 8000);
    writer_end(&writer, true);
    LOAD(profile);
    assert_null(profile.damage);
    assert_int_equal(totals_of(&profile).samples, 3);
}

static void modules_are_told_apart_by_content(void **state)
{
    const char *contents[] = {"one", "two", "one", "three"};
    for (uint32_t stream = 0; stream < 2; stream++) {
        writer_begin(&writer, &scratch, stream, CPU_TIME, true);
        for (uint32_t file = 1; file <= 2; file++)
            writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_ELF, "/bin/app", file);
        writer_flush(&writer, 1);
        for (uint32_t file = 1; file <= 2; file++)
            writer_file(&writer, file, digest_of_bytes(contents[2 * stream + file - 1], 3));
        writer_flush(&writer, 2);
        writer_end(&writer, true);
    }
    LOAD(profile);
    assert_int_equal(profile.modules.count, 3);
    assert_true(profile.modules.items[2].identified);
    assert_string_equal(profile.modules.items[2].name, "app");
}

static void too_many_samples_are_refused_before_they_are_decoded(void **state)
{
    begin(CPU_TIME, true);
    writer.batch.samples = 200000001;
    writer_flush(&writer, 1);
    writer_end(&writer, true);
    AUTO(profile_deinit) struct profile profile;
    assert_refused(profile_load(&scratch, &profile), "more than 200000000 samples");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(cpu_time_adds_up_to_the_accounting),
        scratch_test(the_remainder_lies_where_the_samples_fell_short),
        scratch_test(samples_after_the_last_accounting_count_if_it_was_cut_short),
        scratch_test(segments_are_merged),
        scratch_test(a_cut_at_any_byte_keeps_the_whole_batches),
        scratch_test(damage_costs_the_rest_of_one_segment),
        scratch_test(a_wrong_id_or_length_voids_its_batch),
        scratch_test(zero_means_the_lowest_unused_frame),
        scratch_test(rows_of_an_unknown_kind_still_grow_nodes),
        scratch_test(modules_are_told_apart_by_content),
        scratch_test(too_many_samples_are_refused_before_they_are_decoded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
