#include "client/export/export.h"
#include "client/export/extract.h"
#include "tests/unit/client/scratch.h"
#include "tests/unit/client/stream_writer.h"

enum {
    THREADS = 4,
    FRAMES = 300,
    BATCHES = 4,
    BATCH_US = 500000
};

struct loaded {
    struct profile profile;
    struct names *names;
};

static void loaded_deinit(struct loaded *loaded)
{
    names_destroy(loaded->names);
    profile_deinit(&loaded->profile);
}

static void load(struct loaded *loaded, struct result *result)
{
    assert_ok(profile_load(result, &loaded->profile));
    assert_ok(names_load(result, &loaded->profile, &(struct finalize_options){0}, &loaded->names));
}

static uint32_t below(GRand *random, int limit)
{
    return (uint32_t)g_rand_int_range(random, 0, limit);
}

/* Cycles, so that weights are scaled; each metric in turn; any stack end; one stream's own names.
 */
static void write_stream(uint32_t stream, size_t rows, uint64_t heaviest)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(stream);
    struct writer writer;
    writer_begin(&writer, &scratch, stream, PB__METRIC_KIND__METRIC_KIND_CPU_CYCLES, false);
    for (uint32_t i = 0; i < THREADS; i++)
        writer_thread(&writer, i, 10 + i % 2, "thread", i % 2 ? "odd" : "even");
    uint32_t module = writer_module(&writer, PB__MODULE_KIND__MODULE_KIND_RUNTIME, "jit", 0);
    for (uint32_t i = 0; i < FRAMES; i++) {
        g_autofree char *name = g_strdup_printf("f%u_%u", stream, i);
        writer_frame(&writer, module, (uint64_t)i * 16, name);
    }
    for (uint64_t batch = 0; batch < (uint64_t)BATCHES * WRITER_FUTURE; batch++) {
        uint64_t begin_us = batch / WRITER_FUTURE * BATCH_US;
        writer.metric = (uint32_t)(batch % WRITER_FUTURE);
        for (size_t i = 0; i < rows; i++) {
            const uint32_t frames[] = {below(random, 3), below(random, FRAMES), below(random, 9)};
            writer_sample(&writer, (struct row){.thread = below(random, THREADS),
                                                .end = below(random, 3),
                                                .time_us = begin_us + below(random, BATCH_US),
                                                .weight = heaviest / (1 + below(random, 99)),
                                                .depth = below(random, 4),
                                                .frames = frames});
        }
        for (uint32_t i = 0; writer.metric == WRITER_CPU && i < THREADS; i++)
            writer_account(&writer, i, 400000, below(random, 100000));
        writer_flush(&writer, begin_us + BATCH_US);
    }
    writer_end(&writer, true);
}

static char *exported(export_fn *export, const struct loaded *loaded, const struct filter *filter,
                      size_t *size)
{
    struct query query = {&loaded->profile, loaded->names, filter};
    AUTO(selection_deinit) struct selection selection;
    assert_ok(selection_init(&selection, &query));
    char *text;
    FILE *out = open_memstream(&text, size);
    assert_ok(export(&(struct export_job){.query = &query, .selection = &selection, .out = out}));
    fclose(out);
    return text;
}

/* By process and stack. */
static GHashTable *weights_of(const struct loaded *loaded, const struct filter *filter)
{
    AUTO(selection_deinit) struct selection selection;
    assert_ok(selection_init(&selection, &(struct query){&loaded->profile, loaded->names, filter}));
    GHashTable *weights = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    VEC_FOREACH(stack, &selection.stacks) {
        GString *key = g_string_new(stack->process);
        uint32_t id = stack->node;
        for (size_t count; id >= NODE_FIRST_FRAME; id = loaded->profile.nodes.items[id].parent) {
            uint32_t location = loaded->profile.nodes.items[id].location;
            g_string_append(key, names_string(loaded->names,
                                              names_at(loaded->names, location, &count)->function));
        }
        g_string_append_printf(key, " %u", id);
        g_hash_table_insert(weights, g_string_free(key, false),
                            g_memdup2(&stack->weight, sizeof(double)));
    }
    return weights;
}

static void test_an_extract_of_many_batches_has_the_filters_stacks(void **state)
{
    write_stream(0, 12000, 50000000);
    write_stream(1, 100, 50000000);
    AUTO(loaded_deinit) struct loaded whole = {0}, part = {0};
    load(&whole, &scratch);
    struct filter filter = {.begin_us = 123456, .end_us = 1900000};
    AUTO(result_deinit) struct result result;
    assert_ok(result_create(NULL, &result));
    assert_ok(extract_write(&(struct query){&whole.profile, whole.names, &filter}, true, &result,
                            &part.profile));
    profile_deinit(&part.profile);
    load(&part, &result);
    assert_int_equal(part.profile.streams.count, 2);

    for (const char **metric = (const char *[]){"cpu", "wait", "faults", NULL}; *metric; metric++) {
        filter.metric = *metric;
        g_autoptr(GHashTable) expected = weights_of(&whole, &filter);
        g_autoptr(GHashTable) actual = weights_of(&part, &(struct filter){.metric = *metric});
        assert_true(g_hash_table_size(expected) > 1000);
        assert_int_equal(g_hash_table_size(actual), g_hash_table_size(expected));
        GHashTableIter each;
        g_hash_table_iter_init(&each, expected);
        for (void *key, *weight; g_hash_table_iter_next(&each, &key, &weight);) {
            const double *found = g_hash_table_lookup(actual, key);
            assert_true(found && fabs(*found - *(double *)weight) < 1e-6);
        }
    }
}

static void test_absurd_weights_give_output_of_a_sane_size(void **state)
{
    write_stream(0, 20, UINT64_MAX);
    AUTO(loaded_deinit) struct loaded loaded = {0};
    load(&loaded, &scratch);
    export_fn *const exports[] = {export_pprof, export_firefox, export_trace, export_folded,
                                  export_svg,   export_csv,     export_json};
    for (const char **metric = (const char *[]){"wall", "faults", NULL}; *metric; metric++) {
        for (size_t i = 0; i < COUNT_OF(exports); i++) {
            size_t size;
            free(exported(exports[i], &loaded, &(struct filter){.metric = *metric}, &size));
            assert_in_range(size, 500, 20 * MIB);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_an_extract_of_many_batches_has_the_filters_stacks),
        scratch_test(test_absurd_weights_give_output_of_a_sane_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
