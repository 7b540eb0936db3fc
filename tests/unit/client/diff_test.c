#include "client/query/significance.h"
#include "client/view/diff.h"
#include "tests/unit/client/scratch.h"
#include "tests/unit/client/stream_writer.h"

/* One stream, in which main calls two functions. Each sample is 1 ms. */
struct recipe {
    unsigned first, second, in_kernel, cut_off, unsampled;
    const char *second_name, *module, *host, *processor;
    uint64_t length_ms, dropped_ms;
    bool attached, user_only, unfinished;
};

static const struct recipe *current;

static void amend_header(Pb__Header *header)
{
    static ProtobufCBinaryData command;
    header->command = &command;
    header->n_command = !current->attached;
    header->label = bytes_of(current->host ?: "here");
    header->host->cpu_model = bytes_of(current->processor ?: "Z80");
}

static void write_stream(struct result *result, uint32_t stream, const struct recipe *recipe)
{
    current = recipe;
    writer_amend_header = amend_header;
    struct writer writer;
    writer_begin(&writer, result, stream, PB__METRIC_KIND__METRIC_KIND_CPU_TIME,
                 !recipe->user_only);
    writer_thread(&writer, 0, 10, "app", "app");
    writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_RUNTIME, recipe->module ?: "/app", 0);
    writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_KERNEL, "driver", 0);
    const char *names[] = {"main", "first", recipe->second_name ?: "second", "sys_read"};
    for (uint32_t i = 0; i < COUNT_OF(names); i++)
        writer_frame(&writer, i == 3, 0x100 * (i + 1), names[i]);
    const struct row rows[] = {{STACK(0, 1, 1)},
                               {STACK(0, 2)},
                               {STACK(0, 2, 3)},
                               {.end = PB__STACK_END__STACK_END_WINDOW, STACK(1)}};
    const unsigned counts[] = {recipe->first, recipe->second, recipe->in_kernel, recipe->cut_off};
    uint64_t origin_us = writer.batch.begin_us = recipe->dropped_ms * 1000, time_us = 0;
    writer.batch.after_gap = origin_us > 0;
    writer.batch.sequence = origin_us > 0;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (unsigned left = counts[i]; left; left--, time_us += 1000) {
            struct row row = rows[i];
            row.time_us = origin_us + time_us;
            writer_sample(&writer, row);
        }
    }
    time_us += recipe->unsampled * 1000;
    writer_account(&writer, 0, time_us, 0);
    writer_flush(&writer, origin_us + (recipe->length_ms ? recipe->length_ms * 1000 : time_us));
    writer_end(&writer, !recipe->unfinished);
}

static struct comparison {
    struct result results[SIDES];
    struct profile profiles[SIDES];
    struct names *names[SIDES];
    struct filter filters[SIDES];
    struct query queries[SIDES];
    struct diff diff;
} last;

static int forget(void **state)
{
    diff_deinit(&last.diff);
    for (enum side side = 0; side < SIDES; side++) {
        names_destroy(last.names[side]);
        profile_deinit(&last.profiles[side]);
        result_deinit(&last.results[side]);
    }
    last = (struct comparison){0};
    return state ? scratch_leave(state) : 0;
}

static bool takes_all(const void *context, const struct thread *thread)
{
    return true;
}

/* One side is condensed and the other is not, as both must come to the same. */
static void make_side(enum side side, const struct recipe *recipes, size_t count)
{
    struct result *result = &last.results[side];
    assert_ok(result_create(NULL, result));
    for (uint32_t i = 0; i < count; i++)
        write_stream(result, i, &recipes[i]);
    struct sieve sieve = {last.filters[side].begin_us, UINT64_MAX, takes_all, NULL};
    assert_ok(profile_load_merged(&(const struct result *){result}, 1, side ? &sieve : NULL,
                                  &last.profiles[side]));
    assert_ok(
        names_load(result, &last.profiles[side], &(struct finalize_options){0}, &last.names[side]));
    last.queries[side] =
        (struct query){&last.profiles[side], last.names[side], &last.filters[side]};
}

static struct error *compare(void)
{
    diff_deinit(&last.diff);
    return diff_init(&last.diff, &last.queries[SIDE_BASE], &last.queries[SIDE_NEW],
                     (struct diff_options){DIFF_FUNCTIONS, 0.05});
}

#define SIDE(side, ...)                                                                            \
    make_side(side, (struct recipe[]){__VA_ARGS__}, COUNT_OF(((struct recipe[]){__VA_ARGS__})))
#define BASE(...) (forget(NULL), SIDE(SIDE_BASE, __VA_ARGS__))
#define AGAINST(...) (SIDE(SIDE_NEW, __VA_ARGS__), verdict())
#define THRICE(...)                                                                                \
    {__VA_ARGS__}, {__VA_ARGS__},                                                                  \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

static enum verdict verdict(void)
{
    assert_ok(compare());
    return last.diff.verdict;
}

static const struct diff_row *row(const char *name)
{
    VEC_FOREACH(each, &last.diff.rows) {
        if (g_str_equal(each->name, name))
            return each;
    }
    return NULL;
}

static bool warns_of(const char *words)
{
    VEC_FOREACH(warning, &last.diff.warnings) {
        if (strstr(*warning, words))
            return true;
    }
    return false;
}

static void limits_are_those_of_the_tables(void **state)
{
    const double known[][3] = {{1, .05, 12.706}, {2, .01, 9.925},   {5, .05, 2.571},
                               {9, .001, 4.781}, {18, .005, 3.197}, {60, .01, 2.660}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        assert_float_equal(student_limit((unsigned)known[i][0], known[i][1]), known[i][2], 1e-3);
}

static struct estimate draw(size_t runs, double mean, double spread)
{
    struct moments moments = {0};
    for (size_t run = 0; run < runs; run++) {
        double normal = -6;
        for (int i = 0; i < 12; i++)
            normal += random_below(1000000) / 1e6;
        moments_add(&moments, mean * (1 + spread * normal));
    }
    return estimate_of(moments, runs);
}

static void intervals_keep_their_risk_and_their_power(void **state)
{
    AUTO(map_deinit) struct map limits = {0};
    const size_t sizes[][2] = {{10, 10}, {3, 3}, {10, 1}, {4, 20}, {1, 1}, {2, 2}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        unsigned alarms = 0, caught = 0;
        for (int trial = 0; trial < 2000; trial++) {
            struct estimate base = draw(sizes[i][0], 1, 0.03), same = draw(sizes[i][1], 1, 0.03);
            struct estimate slower = draw(sizes[i][1], 1.1, 0.03);
            alarms += fabs(same.mean - base.mean) > margin_between(base, same, 0.005, &limits);
            caught += slower.mean - base.mean > margin_between(base, slower, 0.005, &limits);
        }
        assert_in_range(alarms, 0, 20);
        assert_true(i || caught > 1960);
    }
}

static void verdicts_follow_the_threshold_and_the_spread(void **state)
{
    BASE(THRICE(.first = 2000, 2000));
    assert_int_equal(AGAINST(THRICE(.first = 2000, 2000)), VERDICT_UNCHANGED);
    assert_int_equal(last.diff.samples[SIDE_NEW], 12000);
    assert_near(row("first")->total.of[SIDE_NEW], 2);
    BASE(THRICE(.first = 2000, 2000));
    assert_int_equal(AGAINST(THRICE(.first = 2060, 2060)), VERDICT_UNCHANGED);
    assert_true(last.diff.total.significant);
    BASE(THRICE(.first = 2000, 2000));
    assert_int_equal(AGAINST(THRICE(.first = 2200, 2200)), VERDICT_REGRESSED);
    assert_null(last.diff.culprit);
    BASE(THRICE(.first = 2000, 2000));
    assert_int_equal(AGAINST(THRICE(.first = 1500, 2000)), VERDICT_IMPROVED);
    BASE(THRICE(.first = 2000, 2000));
    assert_int_equal(AGAINST({.first = 1800, 1800}, {.first = 2200, 2200}, {.first = 2600, 2600}),
                     VERDICT_INCONCLUSIVE);
}

static void one_function_regresses_though_the_total_stays(void **state)
{
    BASE(THRICE(.first = 2000, 2000));
    assert_int_equal(AGAINST(THRICE(.first = 2400, 1600)), VERDICT_REGRESSED);
    assert_string_equal(last.diff.culprit, "first");
    assert_int_equal(row("second")->verdict, VERDICT_IMPROVED);

    AUTO(diff_tree_deinit) struct diff_tree tree;
    diff_tree_init(&tree, &last.diff);
    assert_int_equal(tree.calls.count, 5);
    assert_near(tree.calls.items[CALL_ROOT].total[SIDE_NEW], 4);
    assert_string_equal(last.diff.rows.items[tree.calls.items[3].row].name, "first");
    assert_near(tree.calls.items[3].self[SIDE_NEW] - tree.calls.items[3].self[SIDE_BASE], 0.4);
}

static void one_run_a_side_needs_a_large_change(void **state)
{
    BASE({.first = 20000, 20000});
    assert_int_equal(AGAINST({.first = 22000, 22000}), VERDICT_INCONCLUSIVE);
    assert_true(warns_of("--repeat"));
    BASE({.first = 22000, 22000});
    assert_int_equal(AGAINST({.first = 19000, 19000}), VERDICT_INCONCLUSIVE);
    BASE({.first = 1000, 1000});
    assert_int_equal(AGAINST({.first = 1000, 1700}), VERDICT_REGRESSED);
}

static void windows_of_two_lengths_are_compared_per_second(void **state)
{
    BASE(THRICE(.first = 1000, 1000, .length_ms = 4000, .attached = true));
    assert_int_equal(AGAINST(THRICE(.first = 3000, 3000, .length_ms = 12000, .attached = true)),
                     VERDICT_UNCHANGED);
    assert_true(last.diff.runs.per_second);
    assert_near(row("first")->self.of[SIDE_NEW], 0.25);
    BASE(THRICE(.first = 1000, 1000, .length_ms = 4000));
    assert_int_equal(AGAINST(THRICE(.first = 3000, 3000, .length_ms = 12000)), VERDICT_REGRESSED);
    assert_false(last.diff.runs.per_second);
    last.filters[SIDE_BASE].begin_us = 5000000;
    assert_refused(compare(), "the base is empty");
    last.filters[SIDE_BASE].begin_us = 3000000;
    assert_refused(compare(), "no cpu samples");
}

static void the_end_of_a_longer_run_is_a_window(void **state)
{
    BASE({.first = 1000, 1000});
    last.filters[SIDE_BASE].begin_us = last.filters[SIDE_NEW].begin_us = 500000;
    AGAINST({.first = 1000, 1500, .dropped_ms = 60000});
    assert_true(last.diff.runs.per_second);
    assert_near(row("first")->self.of[SIDE_NEW], 0.25);
    BASE({.first = 1000, 1000});
    assert_int_not_equal(AGAINST({.first = 5000, 5000, .unfinished = true}), VERDICT_REGRESSED);
}

static void hosts_are_parts_of_a_run_and_broken_runs_are_left_out(void **state)
{
    BASE({.first = 1000, .host = "a"}, {.first = 3000, .host = "b"},
         {.first = 2000, .host = "c", .processor = "6502"});
    assert_int_equal(AGAINST({.first = 2000}, {.first = 10, .unfinished = true}),
                     VERDICT_INCONCLUSIVE);
    assert_int_equal(last.diff.runs.sides[SIDE_BASE].list.count, 1);
    assert_near(last.diff.total.of[SIDE_BASE], 2);
    assert_near(last.diff.total.of[SIDE_NEW], 2);
    assert_true(warns_of("cut short") && warns_of("CPU models differ"));
}

static void functions_are_matched_across_modules_and_processors(void **state)
{
    BASE(THRICE(.first = 2000, 2000, .module = "/old/liba.so.1", .second_name = "__memcpy_sse2"));
    assert_int_equal(AGAINST(THRICE(.first = 2000, 2000, .module = "/libb.so", .processor = "6502",
                                    .second_name = "__memcpy_avx_erms")),
                     VERDICT_UNCHANGED);
    assert_int_equal(row("memcpy")->presence, PRESENCE_BOTH);
    assert_true(warns_of("Z80 in the base, 6502 now"));
    BASE({.first = 2000, 2});
    AGAINST({.first = 2000, 100, .second_name = "third"});
    assert_int_equal(row("second")->presence, PRESENCE_RARE);
    assert_int_equal(row("third")->presence, PRESENCE_ADDED);
}

static void what_an_engine_cannot_see_is_no_change(void **state)
{
    BASE(THRICE(.first = 2000, 1000, .unsampled = 1000, .user_only = true));
    assert_int_equal(AGAINST(THRICE(.first = 2000, 1000, .in_kernel = 1000)), VERDICT_UNCHANGED);
    assert_null(row("sys_read"));
    assert_near(row("[kernel]")->self.of[SIDE_NEW], 1);
    BASE(THRICE(.first = 1000, 2000, .cut_off = 1000));
    assert_int_not_equal(AGAINST(THRICE(.first = 2000, 2000)), VERDICT_REGRESSED);
    BASE(THRICE(.first = 1500, 1500, .unsampled = 1000));
    assert_int_not_equal(AGAINST(THRICE(.first = 2000, 2000)), VERDICT_REGRESSED);
}

static void names_stay_text_in_markdown(void **state)
{
    BASE({.first = 100, 100});
    AGAINST({.first = 100, 900, .second_name = "`a|b\\|<b>@c\n```"});
    char *text;
    size_t size;
    struct diff_view view = {open_memstream(&text, &size), .markdown = true, .names = {"a", "b"}};
    view_diff(&last.diff, &view);
    fclose(view.out);
    assert_non_null(
        strstr(text, "\n| `\\x60a\\|b\\\\x7c<b>@c\\x0a\\x60\\x60\\x60` | 0.000 | 0.900 |"));
    assert_null(strstr(strstr(text, "\n```\n") + 1, "\n```"));
    free(text);
}

#define diff_test(function) cmocka_unit_test_setup_teardown(function, scratch_enter, forget)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(limits_are_those_of_the_tables),
        cmocka_unit_test(intervals_keep_their_risk_and_their_power),
        diff_test(verdicts_follow_the_threshold_and_the_spread),
        diff_test(one_function_regresses_though_the_total_stays),
        diff_test(one_run_a_side_needs_a_large_change),
        diff_test(windows_of_two_lengths_are_compared_per_second),
        diff_test(the_end_of_a_longer_run_is_a_window),
        diff_test(hosts_are_parts_of_a_run_and_broken_runs_are_left_out),
        diff_test(functions_are_matched_across_modules_and_processors),
        diff_test(what_an_engine_cannot_see_is_no_change),
        diff_test(names_stay_text_in_markdown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
