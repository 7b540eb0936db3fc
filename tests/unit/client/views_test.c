#include "client/export/export.h"
#include "tests/unit/client/rendering.h"
#include "tests/unit/client/stream_writer.h"

enum {
    MAIN,
    WALK,
    LEAF,
    SYSCALL,
    ODD,
    NAMELESS
};

#define ODD_NAME "=a;b\n\"\033\xff"

/* Each CPU sample is 1 ms. `app` has 6 of them and 2 ms more unsampled, and `tool` has 2. */
static void write_example(void)
{
    struct writer writer;
    writer_begin(&writer, &scratch, 0, PB__METRIC_KIND__METRIC_KIND_CPU_TIME, true);
    writer_thread(&writer, 0, 10, "first", "app");
    writer_thread(&writer, 1, 10, "second", "app");
    writer_thread(&writer, 2, 20, "tool", "tool");
    uint32_t jit = writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_RUNTIME, "/x/jit", 0);
    uint32_t driver = writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_KERNEL, "driver", 0);
    const char *names[] = {"main", "walk", "leaf", "sys_read", ODD_NAME, NULL};
    for (uint32_t i = 0; i < COUNT_OF(names); i++)
        writer_frame(&writer, i == SYSCALL ? driver : jit, 0x100 * (i + 1), names[i]);
    const struct row rows[] = {
        {.time_us = 1000, STACK(MAIN, WALK, WALK, WALK, LEAF)},
        {.time_us = 2000, STACK(MAIN, WALK, WALK, WALK, LEAF)},
        {.time_us = 3000, STACK(MAIN, WALK)},
        {.time_us = 4000, .cpu = 1, STACK(MAIN, LEAF, SYSCALL)},
        {.time_us = 5000, .thread = 1, .end = PB__STACK_END__STACK_END_WINDOW, STACK(WALK, LEAF)},
        {.time_us = 6000, .thread = 1, .end = PB__STACK_END__STACK_END_NO_RULE, STACK(WALK, LEAF)},
        {.time_us = 7000, .thread = 2, STACK(MAIN, WALK)},
        {.time_us = 8000, .thread = 2, STACK(MAIN, ODD)},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        writer_sample(&writer, rows[i]);
    writer_loss(&writer, PB__LOSS_CAUSE__LOSS_CAUSE_RING, 3, 1000, 2000);
    writer_loss(&writer, PB__LOSS_CAUSE__LOSS_CAUSE_RING, 4, 3000, 4000);
    writer_account(&writer, 0, 4000, 0);
    writer_flush(&writer, 9000);
    writer.metric = WRITER_WAIT;
    writer_sample(&writer, (struct row){.time_us = 10000, .weight = 8000000, STACK(MAIN)});
    writer_account(&writer, 0, 2000, 0);
    writer_flush(&writer, 20000);
    writer.metric = WRITER_FAULTS;
    writer_sample(&writer, (struct row){.weight = 50, STACK(MAIN, LEAF)});
    writer_flush(&writer, 20000);
    writer_end(&writer, true);
}

static struct error *view_folded(const struct query *query, const struct view_options *options)
{
    AUTO(selection_deinit) struct selection selection;
    TRY(selection_init(&selection, query));
    return export_folded(
        &(struct export_job){.query = query, .selection = &selection, .out = options->out});
}

#define FOLDED(...) render(view_folded, (struct view_options){0}, (struct filter){__VA_ARGS__})
#define VIEW(view, ...) render(view, (struct view_options){__VA_ARGS__}, (struct filter){0})

static void folded_stacks_are_merged_and_harmless(void **state)
{
    write_example();
    assert_string_equal(FOLDED(0), "app;[unsampled] 2000\n"
                                   "app;main_[j];walk_[j] 1000\n"
                                   "app;main_[j];walk_[j];walk_[j];walk_[j];leaf_[j] 2000\n"
                                   "app;main_[j];leaf_[j];sys_read_[k] 1000\n"
                                   "app;[truncated];walk_[j];leaf_[j] 2000\n"
                                   "tool;main_[j];walk_[j] 1000\n"
                                   "tool;main_[j];=a:b\\x0a\"\\x1b\\xff_[j] 1000\n");
}

static void each_filter_selects_its_samples(void **state)
{
    write_example();
    const char *syscall = "app;main_[j];leaf_[j];sys_read_[k] 1000\n";
    const char *truncated = "app;[truncated];walk_[j];leaf_[j] 2000\n";
    assert_string_equal(FOLDED(.begin_us = 4000, .end_us = 5000), syscall);
    assert_string_equal(FOLDED(.modules = (char *[]){"driver", NULL}), syscall);
    assert_string_equal(FOLDED(.threads = (char *[]){"second", NULL}), truncated);
    assert_string_equal(FOLDED(.threads = (char *[]){"101", NULL}), truncated);
    AUTO(map_deinit) struct map one = {0}, twenty = {0};
    map_put(&one, 1);
    map_put(&twenty, 20);
    assert_string_equal(FOLDED(.cpus = one), syscall);
    g_autoptr(GRegex) focus = g_regex_new("^wa", 0, 0, NULL);
    assert_string_equal(FOLDED(.pids = twenty, .focus = focus), "tool;main_[j];walk_[j] 1000\n");
    assert_string_equal(FOLDED(.metric = "faults"), "app;main_[j];leaf_[j] 50\n");
    assert_string_equal(FOLDED(.metric = "wait", .begin_us = 11000, .end_us = 14000),
                        "app;main_[j] 3000\n");
    assert_string_equal(FOLDED(.metric = "wall", .begin_us = 9000),
                        "app;[unsampled] 2000\napp;main_[j] 8000\n");
}

static void csv_has_every_column(void **state)
{
    write_example();
    assert_string_equal(
        VIEW(view_hotspots, .format = FORMAT_CSV, .limit = 2, .sort = SORT_NAME),
        "function,module,self_s,self_percent,self_error_percent,total_s,total_percent,"
        "total_error_percent,self_wait_s,wait_s,inlined,faults\n"
        "\"'=a;b\\x0a\"\"\\x1b\\xff\",jit,0.001000000,10.0000,30.4150,0.001000000,10.0000,30.4150,"
        "0.000000000,0.000000000,false,0\n"
        "[unsampled],[unsampled],0.002000000,20.0000,30.9838,0.002000000,20.0000,30.9838,"
        "0.000000000,0.000000000,false,0\n");
}

#define TREE "depth function self_s total_s"

static void totals_count_recursion_once(void **state)
{
    write_example();
    const char *keys = "function self_s total_s wait_s faults";
    assert_string_equal(ROWS(view_hotspots, keys, .limit = 2), "leaf 4 5 0 50, walk 2 6 0 0");
    assert_string_equal(ROWS(view_hotspots, keys, .limit = 2, .sort = SORT_TOTAL),
                        "walk 2 6 0 0, main 0 6 8 0");
    assert_string_equal(ROWS(view_hotspots, keys, .limit = 1, .sort = SORT_WAIT), "main 0 6 8 0");
    assert_string_equal(ROWS(view_callers, TREE, .function = "walk"),
                        "0 walk 2 6, 1 main 2 4, 1 [truncated] 0 2");
    assert_string_equal(ROWS(view_callees, TREE, .function = "walk"), "0 walk 2 6, 1 leaf 4 4");
    assert_string_equal(ROWS(view_bottom_up, TREE, .limit = 2), "0 leaf 4 5, 1 walk 4 4");
}

static struct group_keys keys_of(enum group_key first, enum group_key second)
{
    struct group_keys keys = {0};
    group_keys_add(&keys, first);
    group_keys_add(&keys, second);
    return keys;
}

static void groups_follow_their_keys(void **state)
{
    write_example();
    assert_string_equal(ROWS(view_groups, "cpu self_s", .group_by = keys_of(KEY_CPU, KEY_CPU)),
                        "0 7, - 2, 1 1");
    assert_string_equal(
        ROWS(view_groups, "pid thread self_s", .group_by = keys_of(KEY_PROCESS, KEY_THREAD)),
        "10 first 6, 10 second 2, 20 tool 2");
    assert_string_equal(ROWS(view_groups, "process module self_s total_s",
                             .group_by = keys_of(KEY_PROCESS, KEY_MODULE), .sort = SORT_NAME),
                        "app [unsampled] 2 2, app driver 1 1, app jit 5 6, tool jit 2 2");
}

static void a_limited_tree_keeps_its_heaviest_calls(void **state)
{
    write_example();
    setenv("COLUMNS", "100", true);
    assert_string_equal(VIEW(view_top_down, .limit = 3),
                        "Self s      %  Total s      %   +/-  Wait s  faults  Module  Function\n"
                        " 0.000   0.0%    0.006  60.0%  28.7   0.008      50  jit     main\n"
                        " 0.002  20.0%    0.004  40.0%  28.7   0.000       0  jit       walk\n"
                        " 0.000   0.0%    0.002  20.0%  31.0   0.000       0          [truncated]\n"
                        "(9 more; see --limit)\n");
}

static double number_in(json_object *object, const char *key)
{
    assert_non_null(json_object_object_get(object, key));
    return json_object_get_double(json_object_object_get(object, key));
}

static void every_table_adds_up_to_the_summary(void **state)
{
    write_example();
    json_object *summary = json_tokener_parse(VIEW(view_summary, .format = FORMAT_JSON));
    assert_near(number_in(summary, "cpu_s"), 0.01);
    assert_near(number_in(summary, "wait_s"), 0.008);
    assert_near(number_in(summary, "samples"), 8);
    assert_near(number_in(summary, "complete_stacks"), 0.75);
    assert_near(number_in(summary, "lost_samples"), 7);
    assert_near(number_in(json_object_object_get(summary, "truncated"), "no_rule"), 1);
    assert_int_equal(json_object_array_length(json_object_object_get(summary, "losses")), 1);
    json_object_put(summary);

    view_fn *const views[] = {view_hotspots, view_top_down, view_modules};
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        json_object *table = json_tokener_parse(VIEW(views[i], .format = FORMAT_JSON));
        json_object *rows = json_object_object_get(table, "rows");
        double sum = 0;
        for (size_t row = 0; row < json_object_array_length(rows); row++)
            sum += number_in(json_object_array_get_idx(rows, row), "self_s");
        assert_near(sum, 0.01);
        json_object_put(table);
    }
}

static void a_deep_tree_fits_the_terminal(void **state)
{
    struct writer writer;
    writer_begin(&writer, &scratch, 0, PB__METRIC_KIND__METRIC_KIND_CPU_TIME, true);
    writer_thread(&writer, 0, 1, "app", "app");
    g_autofree char *name = g_strnfill(300, 'x');
    writer_frame(&writer, writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_RUNTIME, name, 0), 0,
                 name);
    static const uint32_t frames[5000];
    writer_sample(&writer, (struct row){.frames = frames, .depth = COUNT_OF(frames)});
    writer_flush(&writer, 1000);
    writer_end(&writer, true);
    setenv("COLUMNS", "72", true);
    g_auto(GStrv) lines = g_strsplit(VIEW(view_top_down, 0), "\n", 0);
    assert_int_equal(g_strv_length(lines), COUNT_OF(frames) + 2);
    for (char **line = lines; *line; line++)
        assert_in_range(strlen(*line), 0, 72);
}

static uint64_t extreme(void)
{
    const uint64_t values[] = {0, 1, 1000, UINT32_MAX, MAX_TIME_US, INT64_MAX, UINT64_MAX - 1};
    return values[random_below(COUNT_OF(values))];
}

static void write_extremes(void)
{
    struct writer writer;
    unlink("r000.sonde/streams/0");
    writer_begin(&writer, &scratch, 0, random_below(2), random_below(2));
    writer_thread(&writer, 0, (uint32_t)extreme(), "", "");
    writer_frame(&writer, writer_module(&writer, random_below(6), "", random_below(2)), extreme(),
                 NULL);
    for (int batch = 0; batch < 4; batch++) {
        writer.metric = random_below(WRITER_METRICS);
        writer_sample(&writer, (struct row){.cpu = (uint32_t)extreme(),
                                            .end = random_below(32),
                                            .time_us = extreme(),
                                            .weight = extreme(),
                                            .frames = (uint32_t[]){0, 0},
                                            .depth = random_below(3)});
        writer_account(&writer, 0, extreme() & MAX_TIME_US, extreme());
        writer_loss(&writer, random_below(6), extreme(), extreme(), extreme());
        writer_flush(&writer, extreme());
    }
    writer_end(&writer, random_below(2));
}

static void extreme_numbers_still_give_sound_output(void **state)
{
    view_fn *const views[] = {view_summary, view_hotspots,  view_top_down,
                              view_modules, view_bottom_up, view_concurrency};
    for (int round = 0; round < 100; round++) {
        write_extremes();
        for (size_t i = 0; i < COUNT_OF(views); i++) {
            const char *text = VIEW(views[i], .format = FORMAT_JSON);
            assert_false(strstr(text, "nan") || strstr(text, "inf,") || strstr(text, ": -"));
            assert_true(json_object_put(json_tokener_parse(text)));
        }
        assert_null(strstr(VIEW(view_overview, 0), "nan"));
        assert_null(strstr(FOLDED(.metric = "wall"), " -"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(folded_stacks_are_merged_and_harmless),
        scratch_test(each_filter_selects_its_samples),
        scratch_test(csv_has_every_column),
        scratch_test(totals_count_recursion_once),
        scratch_test(groups_follow_their_keys),
        scratch_test(a_limited_tree_keeps_its_heaviest_calls),
        scratch_test(every_table_adds_up_to_the_summary),
        scratch_test(a_deep_tree_fits_the_terminal),
        scratch_test(extreme_numbers_still_give_sound_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
