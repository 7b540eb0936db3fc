/* large_result PATH SAMPLES STACKS: writes a synthetic result, to time the reports on. */
#include "tests/unit/client/stream_writer.h"

#include <stdio.h>

enum {
    THREADS = 16,
    FUNCTIONS = 20000,
    SEGMENTS = 4,
    BATCH_SAMPLES = 8000,
    MAX_DEPTH = 48
};

struct stack {
    uint32_t depth, frames[MAX_DEPTH];
};

static uint32_t below(uint64_t limit)
{
    static unsigned short state[3] = {1, 2, 3};
    return (uint32_t)((uint64_t)nrand48(state) % limit);
}

/* Each branches off an earlier one near its leaf, as a real program's do. */
static struct stack *make_stacks(size_t count)
{
    struct stack *stacks = xcalloc(count, sizeof(*stacks));
    for (size_t i = 0; i < count; i++) {
        struct stack *stack = &stacks[i];
        *stack = stacks[i ? below(i) : 0];
        uint32_t dropped = 1 + below(4), added = i ? 1 + below(5) : 12;
        stack->depth = MIN(stack->depth - MIN(stack->depth, dropped), MAX_DEPTH - added);
        while (added--)
            stack->frames[stack->depth++] = below(FUNCTIONS);
    }
    return stacks;
}

static void define(struct writer *writer)
{
    writer_new_segment(writer);
    for (uint32_t thread = 0; thread < THREADS; thread++)
        writer_thread(writer, thread, 100, "worker", "server");
    uint32_t module = writer_module(writer, PB__MODULE_KIND__MODULE_KIND_RUNTIME, "server", 0);
    for (uint32_t function = 0; function < FUNCTIONS; function++) {
        g_autofree char *name = g_strdup_printf("server::Handler<%u>::run(int)", function);
        writer_frame(writer, module, (uint64_t)function * 16, name);
    }
}

int main(int argc, char **argv)
{
    uint64_t samples, stack_count;
    if (argc != 4 || !g_ascii_string_to_unsigned(argv[2], 10, 1, UINT32_MAX, &samples, NULL) ||
        !g_ascii_string_to_unsigned(argv[3], 10, 1, UINT32_MAX, &stack_count, NULL)) {
        fputs("usage: large_result PATH SAMPLES STACKS\n", stderr);
        return 2;
    }
    AUTO_FREE struct stack *stacks = make_stacks(stack_count);
    AUTO(result_deinit) struct result result;
    must(result_create(argv[1], &result));
    struct writer writer;
    writer_begin(&writer, &result, 0, PB__METRIC_KIND__METRIC_KIND_CPU_TIME, true);
    uint64_t batches = (samples + BATCH_SAMPLES - 1) / BATCH_SAMPLES, done = 0;
    for (uint64_t batch = 0; batch < batches; batch++) {
        if (batch % (batches / SEGMENTS + 1) == 0)
            define(&writer);
        for (uint64_t end = MIN(done + BATCH_SAMPLES, samples); done < end; done++) {
            const struct stack *stack = &stacks[below(stack_count)];
            writer_sample(&writer, (struct row){.thread = done % THREADS,
                                                .cpu = done % THREADS,
                                                .time_us = done / THREADS * 1000 + below(20),
                                                .frames = stack->frames,
                                                .depth = stack->depth});
        }
        for (uint32_t thread = 0; thread < THREADS; thread++)
            writer_account(&writer, thread, BATCH_SAMPLES / THREADS * 1001, 0);
        writer_flush(&writer, done / THREADS * 1000);
    }
    writer_end(&writer, true);
    return 0;
}
