/* Reads the encoder's output as proto/profile.proto describes it, with no code in common. */
#include "agentd/batch/encoder.h"
#include "common/journal.h"
#include "tests/unit/unit.h"

#include <zstd.h>

#define DEEPEST 40

struct expected {
    struct row row;
    struct frame frames[DEEPEST];
};

struct node {
    uint32_t parent, frame;
};

struct place {
    uint32_t file;
    uint64_t offset; /* for a module, its last frame's; for a thread, its last row's time */
};

struct segment {
    ZSTD_DCtx *zstd;
    VEC(struct place) threads, modules, frames;
    VEC(struct node) nodes;
    uint32_t unused_frame;
};

static uint32_t own_number(void *context, struct binary *binary, const struct thread *thread)
{
    return binary->number;
}

static void segment_deinit(struct segment *segment)
{
    ZSTD_freeDCtx(segment->zstd);
    VEC_DEINIT(&segment->threads);
    VEC_DEINIT(&segment->modules);
    VEC_DEINIT(&segment->frames);
    VEC_DEINIT(&segment->nodes);
}

static void define(struct segment *segment, const Pb__Columns *columns)
{
    for (size_t i = 0; i < columns->n_thread_tid; i++)
        VEC_PUSH(&segment->threads, (struct place){columns->thread_tid[i], 0});
    for (size_t i = 0; i < columns->n_modules; i++)
        VEC_PUSH(&segment->modules, (struct place){columns->modules[i]->file, 0});
    for (size_t i = 0; i < columns->n_frame_module; i++) {
        struct place *module = &segment->modules.items[columns->frame_module[i]];
        module->offset += (uint64_t)columns->frame_offset[i];
        VEC_PUSH(&segment->frames, *module);
    }
}

static void check_rows(struct segment *segment, const Pb__Columns *columns,
                       const struct expected *expected)
{
    const uint32_t first_node = PB__STACK_END__STACK_END_FIRST_NODE, *next = columns->node_frame;
    const Pb__Samples *samples = columns->samples[0];
    for (size_t i = 0; i < samples->n_thread; i++) {
        uint32_t node = samples->stack[i];
        for (uint32_t grow = samples->grow[i]; grow > 0; grow--, next++) {
            VEC_PUSH(&segment->nodes,
                     (struct node){node, *next ? *next - 1 : segment->unused_frame++});
            node = first_node + (uint32_t)segment->nodes.count - 1;
        }
        const struct row *row = &expected[i].row;
        for (size_t depth = 0; depth < row->user_count; depth++) {
            assert_true(node >= first_node);
            const struct node *at = &segment->nodes.items[node - first_node];
            assert_int_equal(segment->frames.items[at->frame].file,
                             row->user[depth].binary->number);
            assert_int_equal(segment->frames.items[at->frame].offset, row->user[depth].offset);
            node = at->parent;
        }
        assert_int_equal(node, row->end);
        struct place *thread = &segment->threads.items[samples->thread[i]];
        thread->offset += (uint64_t)samples->time[i] + samples->interval_us;
        assert_int_equal(thread->file, row->thread->tid);
        assert_int_equal(thread->offset, row->time_us);
        assert_int_equal(samples->cpu[i], row->cpu);
        assert_int_equal(samples->n_weights ? samples->weights[i] : samples->weight, row->weight);
    }
}

/* What was sent once is not sent again. */
static void check_distinct(const struct segment *segment)
{
    AUTO(map_deinit) struct map frames = {0}, nodes = {0};
    VEC_FOREACH(frame, &segment->frames)
        map_put(&frames, frame->offset << 8 | frame->file);
    VEC_FOREACH(node, &segment->nodes)
        map_put(&nodes, (uint64_t)node->parent << 32 | node->frame);
    assert_int_equal(frames.count, segment->frames.count);
    assert_int_equal(nodes.count, segment->nodes.count);
}

static void check_batch(struct segment *segment, const Pb__Batch *batch,
                        const struct expected *expected)
{
    if (batch->opens_segment) {
        segment_deinit(segment);
        *segment = (struct segment){.zstd = ZSTD_createDCtx()};
    }
    static uint8_t plain[MIB];
    ZSTD_inBuffer input = {batch->columns.data, batch->columns.len, 0};
    ZSTD_outBuffer output = {plain, sizeof(plain), 0};
    assert_false(ZSTD_isError(ZSTD_decompressStream(segment->zstd, &output, &input)));
    Pb__Columns *columns = pb__columns__unpack(NULL, output.pos, plain);
    assert_int_equal(columns->samples[0]->n_thread, batch->samples);
    define(segment, columns);
    check_rows(segment, columns, expected);
    check_distinct(segment);
    pb__columns__free_unpacked(columns, NULL);
}

static void rows_come_back_whole_from_each_segment_alone(void **state)
{
    struct binary binaries[] = {{.number = 3, .path = "a"}, {.number = 9, .path = "b"}};
    struct process process = {.space.pid = 1};
    struct thread threads[] = {{&process, .tid = 1, .serial = 1},
                               {&process, .tid = 2, .serial = 2}};
    struct encoder *encoder = encoder_create(own_number, NULL);
    struct segment segment = {0};
    static struct expected expected[500];
    unsigned segments = 0;
    for (uint64_t round = 0, time = 0; round < 40; round++) {
        size_t count = 0;
        for (; count < COUNT_OF(expected) && !encoder_is_full(encoder); count++) {
            struct frame *frames = expected[count].frames;
            expected[count].row = (struct row){.thread = &threads[random_below(2)],
                                               .cpu = random_below(4),
                                               .time_us = time += random_below(2000),
                                               .weight = 1000 + random_below(2) * (round % 2),
                                               .interval_us = 1001,
                                               .user = frames,
                                               .user_count = random_below(DEEPEST),
                                               .end = random_below(2)};
            for (size_t i = 0; i < DEEPEST; i++)
                frames[i] =
                    (struct frame){&binaries[random_below(2)], (uint64_t)random_below(3) << 31};
            encoder_add_row(encoder, &expected[count].row);
            process.renames += random_below(300) == 0;
        }
        Pb__Batch batch = PB__BATCH__INIT;
        encoder_seal(encoder, &batch);
        assert_int_equal(batch.samples, count);
        check_batch(&segment, &batch, expected);
        segments += batch.opens_segment != 0;
    }
    assert_in_range(segments, 3, 10);
    segment_deinit(&segment);
    encoder_destroy(encoder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_come_back_whole_from_each_segment_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
