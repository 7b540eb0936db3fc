/* Callers, groups, sampling errors, the look-up of functions, and results with several streams. */
#include "client/query/callers.h"
#include "client/query/function.h"
#include "client/query/ranking.h"
#include "client/query/sampling.h"
#include "common/counters.h"
#include "tests/unit/client/rendering.h"
#include "tests/unit/client/stream_writer.h"

enum {
    FUNCTIONS = 6,
    THREADS = 3,
    SAMPLES = 300,
    DEEPEST = 9
};

struct loaded {
    struct profile profile;
    struct names *names;
    struct filter filter;
    struct query query;
};

static void load(struct loaded *loaded)
{
    *loaded = (struct loaded){0};
    assert_ok(profile_load(&scratch, &loaded->profile));
    assert_ok(
        names_load(&scratch, &loaded->profile, &(struct finalize_options){0}, &loaded->names));
    loaded->query = (struct query){&loaded->profile, loaded->names, &loaded->filter};
}

static void unload(struct loaded *loaded)
{
    names_destroy(loaded->names);
    profile_deinit(&loaded->profile);
}

static void begin(struct writer *writer, uint32_t stream, const char *const *functions)
{
    writer_begin(writer, &scratch, stream, PB__METRIC_KIND__METRIC_KIND_CPU_TIME, true);
    for (uint32_t thread = 0; thread < THREADS; thread++)
        writer_thread(writer, thread, 10, "worker", "app");
    uint32_t module = writer_module(writer, PB__MODULE_KIND__MODULE_KIND_RUNTIME, "app", 0);
    for (uint32_t i = 0; functions[i]; i++)
        writer_frame(writer, module, 0x100 * (i + 1), functions[i]);
}

/* What each sample says when it is taken alone, in seconds. A function's name is its number. */
struct truth {
    double self[THREADS][FUNCTIONS], total[THREADS][FUNCTIONS];
    double by_caller[FUNCTIONS][FUNCTIONS], in_callee[FUNCTIONS][FUNCTIONS];
};

static void add_truth(struct truth *truth, struct row row)
{
    truth->self[row.thread][row.frames[row.depth - 1]] += 0.001;
    bool seen[FUNCTIONS] = {0};
    for (size_t at = row.depth; at--;) {
        uint32_t function = row.frames[at];
        if (seen[function])
            continue;
        seen[function] = true;
        truth->total[row.thread][function] += 0.001;
        if (at + 1 < row.depth)
            truth->in_callee[function][row.frames[at + 1]] += 0.001;
        size_t outermost = at;
        while (outermost && row.frames[outermost - 1] == function)
            outermost--;
        if (outermost)
            truth->by_caller[function][row.frames[outermost - 1]] += 0.001;
    }
}

static struct truth write_random_stacks(void)
{
    struct truth truth = {0};
    struct writer writer;
    begin(&writer, 0, (const char *[]){"0", "1", "2", "3", "4", "5", NULL});
    for (uint64_t i = 0; i < SAMPLES; i++) {
        uint32_t frames[DEEPEST];
        struct row row = {.thread = i % 10 ? random_below(THREADS - 1)
                                           : THREADS - 1, /* has few samples */
                          .time_us = i * 1000,
                          .frames = frames,
                          .depth = 1 + random_below(DEEPEST)};
        for (size_t at = 0; at < row.depth; at++)
            frames[at] = random_below(FUNCTIONS);
        writer_sample(&writer, row);
        add_truth(&truth, row);
    }
    writer_flush(&writer, SAMPLES * UINT64_C(1000));
    writer_end(&writer, true);
    return truth;
}

static int number_of(const struct call_tree *tree, uint32_t frame)
{
    return *tree->frames.items[frame].function - '0';
}

static void assert_neighbours(const struct call_tree *tree, const call_list *list,
                              double expected[FUNCTIONS][FUNCTIONS])
{
    double found[FUNCTIONS][FUNCTIONS] = {0};
    VEC_FOREACH(call, list) {
        const struct call *parent = &list->items[call->parent];
        if (call->parent != CALL_ROOT && parent->parent == CALL_ROOT)
            found[number_of(tree, parent->frame)][number_of(tree, call->frame)] = call->total;
    }
    for (size_t i = 0; i < FUNCTIONS; i++) {
        for (size_t j = 0; j < FUNCTIONS; j++)
            assert_near(found[i][j], expected[i][j]);
    }
}

static void callers_callees_and_groups_agree_with_each_sample(void **state)
{
    struct truth truth = write_random_stacks();
    AUTO(unload) struct loaded loaded;
    load(&loaded);
    struct group_keys keys = {0};
    group_keys_add(&keys, KEY_THREAD);
    group_keys_add(&keys, KEY_FUNCTION);
    AUTO(groups_deinit) struct groups groups;
    assert_ok(groups_init(&groups, &loaded.query, &keys));
    assert_int_equal(groups.rows.count, THREADS * FUNCTIONS);
    VEC_FOREACH(row, &groups.rows) {
        assert_near(row->self, truth.self[row->thread][number_of(&groups.tree, row->frame)]);
        assert_near(row->total, truth.total[row->thread][number_of(&groups.tree, row->frame)]);
    }

    call_list callers = {0}, callees = {0};
    callers_of(&groups.tree, &(struct inversion){.limit = SIZE_MAX}, &callers);
    assert_neighbours(&groups.tree, &callers, truth.by_caller);
    callees_of(&groups.tree, (bool[FUNCTIONS]){1, 1, 1, 1, 1, 1}, &callees);
    assert_neighbours(&groups.tree, &callees, truth.in_callee);
    VEC_DEINIT(&callers);
    VEC_DEINIT(&callees);
}

static double sum_of_heaviest(const struct call_tree *tree, size_t looked_for, size_t limit)
{
    call_list callers = {0};
    callers_of(tree, &(struct inversion){.limit = looked_for, .by_self = true}, &callers);
    AUTO(ranking_deinit) struct ranking ranking = ranking_of_calls(&callers, limit, 0, true);
    VEC_DEINIT(&callers);
    double sum = 0;
    VEC_FOREACH(row, &ranking.rows)
        sum += row->self;
    return sum;
}

static void any_window_and_thread_select_their_own_samples(void **state)
{
    write_random_stacks();
    AUTO(unload) struct loaded loaded;
    load(&loaded);
    for (int round = 0; round < 200; round++) {
        uint32_t begin_us = random_below(SAMPLES * 1000), tid = 100 + random_below(THREADS);
        AUTO_FREE char *thread = xasprintf("%u", tid);
        char *threads[] = {thread, NULL};
        loaded.filter = (struct filter){begin_us, begin_us + 1 + random_below(SAMPLES * 1000),
                                        .threads = threads};
        uint64_t expected = 0;
        VEC_FOREACH(sample, &loaded.profile.metrics.items[METRIC_CPU].samples)
            expected += sample->time_us >= begin_us && sample->time_us < loaded.filter.end_us &&
                        loaded.profile.threads.items[sample->thread].tid == tid;
        AUTO(selection_deinit) struct selection selection;
        assert_ok(selection_init(&selection, &loaded.query));
        assert_int_equal(selection.samples, expected);
        assert_near(selection.total, 0.001 * (double)expected);
    }
}

static void stopping_early_loses_no_heavy_caller(void **state)
{
    write_random_stacks();
    AUTO(unload) struct loaded loaded;
    load(&loaded);
    AUTO(selection_deinit) struct selection selection;
    assert_ok(selection_init(&selection, &loaded.query));
    AUTO(call_tree_deinit) struct call_tree tree;
    call_tree_init(&tree, &loaded.query, &selection, GROUP_BY_FUNCTION);
    for (size_t limit = 1; limit < 500; limit *= 2)
        assert_near(sum_of_heaviest(&tree, limit, limit), sum_of_heaviest(&tree, SIZE_MAX, limit));
}

static void the_error_holds_the_true_share_19_times_in_20(void **state)
{
    for (uint32_t percent = 1; percent < 100; percent += 24) {
        struct selection selection = {.total = 0.2, .grain = 0.001};
        unsigned held = 0;
        for (int round = 0; round < 1000; round++) {
            unsigned hits = 0;
            for (int sample = 0; sample < 200; sample++)
                hits += random_below(100) < percent;
            held +=
                fabs(hits / 200.0 - percent / 100.0) <= sampling_error(&selection, hits / 200.0);
        }
        assert_in_range(held, 930, percent == 49 ? 975 : 1000);
    }
}

static void too_few_samples_say_what_would_be_enough(void **state)
{
    write_random_stacks();
    AUTO(unload) struct loaded loaded;
    load(&loaded);
    const char *expected[] = {NULL, "too few to rely on, as a share can be off by 15 points; for 5 "
                                    "points, record about 0.4 s of this work, or use -F 10000"};
    for (size_t i = 0; i < COUNT_OF(expected); i++, loaded.filter.end_us = 40000) {
        AUTO(selection_deinit) struct selection selection;
        assert_ok(selection_init(&selection, &loaded.query));
        g_autofree char *shortfall = sampling_shortfall(&loaded.query, &selection);
        assert_string_equal(shortfall ?: "", expected[i] ?: "");
    }
}

static void assert_found(const struct query *query, const char *typed, const char *expected)
{
    AUTO(functions_deinit) struct functions functions;
    assert_ok(functions_find(&functions, query, typed));
    g_autoptr(GString) found = g_string_new(NULL);
    VEC_FOREACH(function, &functions.list)
        g_string_append_printf(found, "%s%s", found->len ? " | " : "",
                               names_string(query->names, function->name));
    assert_string_equal(found->str, expected);
}

static void a_function_is_found_by_the_closest_spelling(void **state)
{
    struct writer writer;
    begin(&writer, 0,
          (const char *[]){"add", "n::Set::add(int)", "n::Set::add(char const*) const",
                           "void n::sort<n::Set<int> >(int*)", "n::Set::operator()(int)",
                           "n::Set::operator<(n::Set const&)", "n::name[abi:cxx11]()",
                           "(anonymous namespace)::scan(void (*)(int))", "main.(*T).Run",
                           "<a::Disc<T> as a::Shape>::area", NULL});
    uint32_t other = writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_RUNTIME, "/x/other", 0);
    writer_frame(&writer, other, 0, "add");
    writer_flush(&writer, 1000);
    writer_end(&writer, true);
    AUTO(unload) struct loaded loaded;
    load(&loaded);
    const struct query *query = &loaded.query;
    assert_found(query, "add", "add | add");
    assert_found(query, "add@other", "add");
    assert_found(query, "Set::add", "n::Set::add(char const*) const | n::Set::add(int)");
    assert_found(query, "add(int)", "n::Set::add(int)");
    assert_found(query, "sort", "void n::sort<n::Set<int> >(int*)");
    assert_found(query, "operator()", "n::Set::operator()(int)");
    assert_found(query, "Set::operator<", "n::Set::operator<(n::Set const&)");
    assert_found(query, "n::name", "n::name[abi:cxx11]()");
    assert_found(query, "scan", "(anonymous namespace)::scan(void (*)(int))");
    assert_found(query, "Disc::area", "<a::Disc<T> as a::Shape>::area");
    assert_found(query, "Run", "main.(*T).Run");
    AUTO(functions_deinit) struct functions none;
    assert_refused(functions_find(&none, query, "srot"), "the nearest is sort");
    assert_refused(functions_find(&none, query, "dd"), "n::Set::add");
    assert_refused(functions_find(&none, query, ""), "no function");
}

/* The second host's cgroup is throttled for 3% of the time, which the mean of both would hide. */
static void add_throttling(Pb__Columns *columns)
{
    static uint32_t counter = COUNTER(THROTTLED);
    static uint64_t values[] = {0, 30000};
    static size_t stream;
    static Pb__Reading reading = PB__READING__INIT, *readings = &reading;
    reading.end_us = reading.length_us = 1000000;
    reading.n_counter = reading.n_value = columns->n_readings = 1;
    reading.counter = &counter;
    reading.value = &values[stream++];
    columns->readings = &readings;
}

static void streams_are_merged_or_taken_by_host(void **state)
{
    for (uint32_t stream = 0; stream < 2; stream++) {
        struct writer writer;
        begin(&writer, stream, (const char *[]){"work", NULL});
        for (uint64_t ms = 1; ms <= 1000U >> stream; ms++)
            writer_sample(&writer, (struct row){.time_us = ms * 1000, STACK(0)});
        writer.batch.n_notices = stream;
        writer.batch.notices = (char *[]){"short of memory"};
        writer.tamper = add_throttling;
        writer_flush(&writer, 1000000);
        writer_end(&writer, !stream);
    }
    struct view_options by_host = {0}, plain = {0};
    group_keys_add(&by_host.group_by, KEY_HOST);
    struct filter all = {0}, first = {0};
    map_put(&first.streams, 0);
    assert_string_equal(rows_of(view_hotspots, plain, all, "function self_s"), "work 1500");
    assert_string_equal(rows_of(view_hotspots, plain, first, "function self_s"), "work 1000");
    assert_string_equal(rows_of(view_modules, plain, all, "module self_s"), "app 1500");
    assert_string_equal(rows_of(view_groups, by_host, all, "host self_s"), "host0 1000, host1 500");
    assert_string_equal(rows_of(view_threads, plain, all, "host tid"), "host0 100, host1 100");
    assert_string_equal(rows_of(view_concurrency, plain, all, "running"), "0, 1");
    assert_string_equal(rows_of(view_system, plain, all, "mean peak"), "1.5000 3.0000");
    assert_string_equal(rows_of(view_system, plain, first, "mean peak"), "0.0000 0.0000");

    const char *text = render(view_summary, plain, all);
    const char *lines[] = {"1.500 s of CPU in 2 recordings of up to 1.000 s",
                           "host1: the cgroup was throttled", "host1: 0.500 s of CPU, 500 samples",
                           "host1: short of memory", "cut short on host1"};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_non_null(strstr(text, lines[i]));
    text = render(view_summary, plain, first);
    assert_false(strstr(text, "throttled") || strstr(text, "short"));
    map_deinit(&first.streams);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(callers_callees_and_groups_agree_with_each_sample),
        scratch_test(any_window_and_thread_select_their_own_samples),
        scratch_test(stopping_early_loses_no_heavy_caller),
        cmocka_unit_test(the_error_holds_the_true_share_19_times_in_20),
        scratch_test(too_few_samples_say_what_would_be_enough),
        scratch_test(a_function_is_found_by_the_closest_spelling),
        scratch_test(streams_are_merged_or_taken_by_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
