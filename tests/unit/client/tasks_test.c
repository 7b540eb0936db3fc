#include "client/query/tasks.h"
#include "tests/unit/client/scratch.h"
#include "tests/unit/client/stream_writer.h"

#define MS UINT64_C(1000000)
#define COLUMN(field, type, ...)                                                                   \
    .n_##field = COUNT_OF(((type[]){__VA_ARGS__})), .field = (type[])                              \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define assert_seconds(value, expected) assert_float_equal(value, expected, 2e-6)

static Pb__Tasks *given;

static void add_tasks(Pb__Columns *columns)
{
    columns->tasks = given;
}

/*
 * Paused from 200 to 500 ms. "job" runs from 10 to 12 ms, with a sample, and from 100 to 600 ms,
 * with another and with a wait from 150 to 700 ms. 98 more take 1 us each.
 */
static void load(void (*spoil)(Pb__Tasks *), struct profile *profile)
{
    Pb__Tasks tasks = {.base = PROTOBUF_C_MESSAGE_INIT(&pb__tasks__descriptor),
                       COLUMN(names, ProtobufCBinaryData, bytes_of("job")),
                       COLUMN(kinds, Pb__TaskKind, PB__TASK_KIND__TASK_KIND_TASK),
                       COLUMN(thread, uint32_t, 0, 0),
                       COLUMN(name, uint32_t, 0, 0),
                       COLUMN(begin, int64_t, 10 * MS, 90 * MS),
                       COLUMN(length, uint64_t, 2 * MS, 500 * MS),
                       COLUMN(interrupted, uint32_t, 1),
                       COLUMN(tally_thread, uint32_t, 0),
                       COLUMN(tally_name, uint32_t, 0),
                       COLUMN(tally_count, uint64_t, 98),
                       COLUMN(tally_ns, uint64_t, 98000),
                       COLUMN(named_thread, uint32_t, 0),
                       COLUMN(thread_name, uint32_t, 0)};
    if (spoil)
        spoil(&tasks);
    given = &tasks;
    struct writer writer;
    writer_begin(&writer, &scratch, 0, PB__METRIC_KIND__METRIC_KIND_CPU_TIME, true);
    writer_thread(&writer, 0, 10, "first", "app");
    writer_frame(&writer, writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_RUNTIME, "jit", 0),
                 0x100, "main");
    const uint64_t times_us[] = {11000, 50000, 120000};
    for (size_t i = 0; i < COUNT_OF(times_us); i++)
        writer_sample(&writer, (struct row){.time_us = times_us[i], STACK(0)});
    Pb__Pause halves[] = {{PROTOBUF_C_MESSAGE_INIT(&pb__pause__descriptor), 200000, 300000, 0},
                          {PROTOBUF_C_MESSAGE_INIT(&pb__pause__descriptor), 300000, 500000, 0}};
    APPEND(&writer, batch, pauses, &halves[0]);
    writer_flush(&writer, 300000);
    writer.metric = WRITER_WAIT;
    writer_sample(&writer, (struct row){.time_us = 150000, .weight = 550 * MS, STACK(0)});
    APPEND(&writer, batch, pauses, &halves[1]);
    writer.tamper = add_tasks;
    writer_flush(&writer, 800000);
    writer_end(&writer, true);
    assert_ok(profile_load(&scratch, profile));
}

static double total(const struct profile *profile, struct filter filter)
{
    AUTO(selection_deinit) struct selection selection;
    assert_ok(selection_init(&selection, &(struct query){profile, NULL, &filter}));
    return selection.total;
}

static void test_pauses_come_out_of_tasks_and_waits(void **state)
{
    AUTO(profile_deinit) struct profile profile;
    load(NULL, &profile);
    AUTO(task_totals_deinit) struct task_totals totals;
    assert_ok(task_totals_init(&totals, &(struct query){&profile, NULL, &(struct filter){0}}));
    const struct task_total *job = totals.rows.items;
    assert_int_equal(job->count, 100);
    assert_seconds(job->total_s, 0.202098);
    assert_seconds(job->running_s, 0.002);
    assert_float_equal(job->median_s, 1e-6, 1e-9);
    assert_seconds(job->p99_s, 0.002);
    assert_seconds(job->max_s, 0.2);
    assert_string_equal(profile.threads.items[0].name, "job");

    char *names[] = {"job", NULL};
    assert_seconds(total(&profile, (struct filter){.metric = "wait"}), 0.25);
    assert_seconds(total(&profile, (struct filter){.metric = "wait", .begin_us = 450000}), 0.2);
    assert_seconds(total(&profile, (struct filter){.metric = "wait", .tasks = names}), 0.15);
    assert_seconds(total(&profile, (struct filter){.tasks = names}), 0.002);
    assert_seconds(total(&profile, (struct filter){.slowest = 0.01}), 0.001);
}

static size_t spoilt_column;

static void point_past_the_end(Pb__Tasks *tasks)
{
    uint32_t *ids[] = {tasks->thread,       tasks->name,       tasks->interrupted,
                       tasks->tally_thread, tasks->tally_name, tasks->named_thread,
                       tasks->thread_name};
    size_t *counts[] = {&tasks->n_kinds,      &tasks->n_name,     &tasks->n_begin,
                        &tasks->n_length,     &tasks->n_tally_ns, &tasks->n_tally_count,
                        &tasks->n_thread_name};
    if (spoilt_column < COUNT_OF(ids))
        *ids[spoilt_column] = 2;
    else
        --*counts[spoilt_column - COUNT_OF(ids)];
}

static void test_unsound_tasks_are_damage(void **state)
{
    for (spoilt_column = 0; spoilt_column < 14; spoilt_column++) {
        AUTO(profile_deinit) struct profile profile;
        load(point_past_the_end, &profile);
        assert_non_null(profile.damage);
        assert_int_equal(profile.instances.count + profile.tallies.count, 0);
        assert_int_equal(unlinkat(scratch.directory, "streams/0", 0), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_pauses_come_out_of_tasks_and_waits, scratch_enter,
                                        scratch_leave),
        cmocka_unit_test_setup_teardown(test_unsound_tasks_are_damage, scratch_enter,
                                        scratch_leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
