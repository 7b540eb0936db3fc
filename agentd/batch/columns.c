#include "agentd/batch/columns.h"

#include "common/journal.h"

#define LEVEL 3 /* packaging/unlinked.mk leaves out what higher ones need */

void columns_init(struct columns *columns)
{
    *columns = (struct columns){.zstd = ZSTD_createCCtx()};
    if (!columns->zstd)
        abort();
    ZSTD_CCtx_setParameter(columns->zstd, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(columns->zstd, ZSTD_c_windowLog, SEGMENT_WINDOW_LOG);
    ZSTD_CCtx_setParameter(columns->zstd, ZSTD_c_hashLog, 14);
    ZSTD_CCtx_setParameter(columns->zstd, ZSTD_c_chainLog, 14);
}

struct series *columns_series(struct columns *columns, uint32_t metric, uint32_t interval_us)
{
    size_t count = columns->series.count;
    const struct series *last = count ? &columns->series.items[count - 1] : NULL;
    if (!last || last->interval_us != interval_us)
        VEC_PUSH(&columns->series, (struct series){.metric = metric, .interval_us = interval_us});
    struct series *series = &columns->series.items[columns->series.count - 1];
    if (series->metrics.count || metric != series->metric) {
        while (series->metrics.count < series->thread.count)
            VEC_PUSH(&series->metrics, series->metric);
        VEC_PUSH(&series->metrics, metric);
    }
    return series;
}

static void empty(struct columns *columns)
{
    for (size_t i = 0; i < columns->thread_name.count; i++) {
        free(columns->thread_name.items[i].data);
        free(columns->thread_process.items[i].data);
    }
    VEC_FOREACH(module, &columns->modules)
        protobuf_c_message_free_unpacked(&(*module)->base, NULL);
    VEC_FOREACH(symbol, &columns->symbols)
        protobuf_c_message_free_unpacked(&(*symbol)->base, NULL);
    VEC_FOREACH(renaming, &columns->renamings)
        free(*renaming);
    VEC_DEINIT(&columns->renamings);
    VEC_FOREACH(reading, &columns->readings)
        protobuf_c_message_free_unpacked(&(*reading)->base, NULL);
    VEC_FOREACH(series, &columns->series) {
        void *arrays[] = {series->thread.items, series->cpu.items,  series->stack.items,
                          series->grow.items,   series->time.items, series->weights.items,
                          series->metrics.items};
        for (size_t i = 0; i < COUNT_OF(arrays); i++)
            free(arrays[i]);
    }
    void *arrays[] = {
        columns->thread_serial.items,  columns->thread_pid.items,   columns->thread_tid.items,
        columns->thread_name.items,    columns->modules.items,      columns->symbols.items,
        columns->thread_process.items, columns->frame_module.items, columns->node_frame.items,
        columns->frame_offset.items,   columns->series.items,       columns->timed_thread.items,
        columns->total_us.items,       columns->system_us.items,    columns->readings.items,
    };
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    wait_columns_end_batch(&columns->waits);
    *columns = (struct columns){.waits = columns->waits,
                                .zstd = columns->zstd,
                                .packed = columns->packed,
                                .compressed = columns->compressed};
}

void columns_deinit(struct columns *columns)
{
    empty(columns);
    wait_columns_deinit(&columns->waits);
    ZSTD_freeCCtx(columns->zstd);
    VEC_DEINIT(&columns->packed);
    VEC_DEINIT(&columns->compressed);
}

static bool all_are(const uint64_t *values, size_t count, uint64_t value)
{
    while (count > 0 && values[count - 1] == value)
        count--;
    return count == 0;
}

static void describe_series(const struct series *series, Pb__Samples *message)
{
    pb__samples__init(message);
    message->metric = series->metric;
    message->interval_us = series->interval_us;
    LEND(message, thread, series->thread);
    LEND(message, cpu, series->cpu);
    LEND(message, time, series->time);
    LEND(message, stack, series->stack);
    LEND(message, grow, series->grow);
    LEND(message, metrics, series->metrics);
    if (all_are(series->weights.items, series->weights.count, series->weights.items[0]))
        message->weight = series->weights.items[0];
    else
        LEND(message, weights, series->weights);
}

static void pack(struct columns *columns)
{
    Pb__Columns message = PB__COLUMNS__INIT;
    LEND(&message, thread_serial, columns->thread_serial);
    LEND(&message, thread_pid, columns->thread_pid);
    LEND(&message, thread_tid, columns->thread_tid);
    LEND(&message, thread_name, columns->thread_name);
    LEND(&message, thread_process, columns->thread_process);
    LEND(&message, modules, columns->modules);
    LEND(&message, symbols, columns->symbols);
    LEND(&message, renamings, columns->renamings);
    LEND(&message, readings, columns->readings);
    LEND(&message, frame_module, columns->frame_module);
    LEND(&message, frame_offset, columns->frame_offset);
    LEND(&message, node_frame, columns->node_frame);

    message.n_samples = columns->series.count;
    AUTO_FREE Pb__Samples *samples = xcalloc(message.n_samples, sizeof(Pb__Samples));
    AUTO_FREE Pb__Samples **pointers = xcalloc(message.n_samples, sizeof(Pb__Samples *));
    for (size_t i = 0; i < message.n_samples; i++)
        describe_series(&columns->series.items[i], pointers[i] = &samples[i]);
    message.samples = pointers;

    Pb__CpuTimes times = PB__CPU_TIMES__INIT;
    LEND(&times, thread, columns->timed_thread);
    LEND(&times, total_us, columns->total_us);
    if (!all_are(columns->system_us.items, columns->system_us.count, 0))
        LEND(&times, system_us, columns->system_us);
    times.untimed_threads = columns->untimed_threads;
    message.cpu_times = times.n_thread ? &times : NULL;

    message.tasks = columns->tasks;
    Pb__Waits waits;
    message.waits = wait_columns_describe(&columns->waits, &waits);

    size_t size = pb__columns__get_packed_size(&message);
    VEC_RESERVE(&columns->packed, size);
    columns->packed.count = pb__columns__pack(&message, columns->packed.items);
}

ProtobufCBinaryData columns_compress(struct columns *columns, bool restart)
{
    pack(columns);
    empty(columns);
    if (restart)
        ZSTD_CCtx_reset(columns->zstd, ZSTD_reset_session_only);
    size_t room = ZSTD_compressBound(columns->packed.count) + KIB;
    VEC_RESERVE(&columns->compressed, room);
    ZSTD_inBuffer input = {columns->packed.items, columns->packed.count, 0};
    ZSTD_outBuffer output = {columns->compressed.items, room, 0};
    if (ZSTD_compressStream2(columns->zstd, &output, &input, ZSTD_e_flush) != 0)
        abort(); /* there is room for the worst case, so memory has run out */
    return (ProtobufCBinaryData){.len = output.pos, .data = columns->compressed.items};
}
