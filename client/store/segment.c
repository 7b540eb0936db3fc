#include "client/store/segment.h"

#include "common/journal.h"

#define MAX_DEPTH 60000

static void restart(struct segment *segment)
{
    if (!segment->zstd) {
        segment->zstd = ZSTD_createDCtx();
        ZSTD_DCtx_setParameter(segment->zstd, ZSTD_d_windowLogMax, SEGMENT_WINDOW_LOG);
    }
    ZSTD_DCtx_reset(segment->zstd, ZSTD_reset_session_only);
    segment->threads.count = segment->thread_times.count = 0;
    segment->modules.count = segment->module_offsets.count = 0;
    segment->frames.count = segment->frames_used.count = segment->unused_frame = 0;
    segment->nodes.count = 0;
    wait_reader_end_segment(&segment->waits, segment->tables->profile);
    for (uint32_t root = 0; root < PB__STACK_END__STACK_END_FIRST_NODE; root++)
        VEC_PUSH(&segment->nodes, root);
}

static const Pb__Columns *decompress(struct segment *segment, ProtobufCBinaryData bytes)
{
    ZSTD_inBuffer in = {.src = bytes.data, .size = bytes.len};
    ZSTD_outBuffer out = {0};
    bool sound = true;
    while (sound && (in.pos < in.size || (out.pos && out.pos == out.size))) {
        VEC_RESERVE(&segment->plain, out.pos + 4 * KIB);
        out.dst = segment->plain.items;
        out.size = MIN(segment->plain.capacity, MESSAGE_LIMIT + 1);
        sound = !ZSTD_isError(ZSTD_decompressStream(segment->zstd, &out, &in)) &&
                out.pos <= MESSAGE_LIMIT;
    }
    if (!tables_spend(segment->tables, LIMIT_DECODED, out.pos) || !sound)
        return NULL;
    return decoder_unpack(&segment->decoder, &pb__columns__descriptor, out.dst, out.pos);
}

static bool add_threads(struct segment *segment, const Pb__Columns *columns)
{
    struct tables *tables = segment->tables;
    size_t count = columns->n_thread_serial;
    if (columns->n_thread_pid != count || columns->n_thread_tid != count ||
        columns->n_thread_name != count || columns->n_thread_process != count ||
        !tables_allow(tables, LIMIT_THREADS, segment->threads.count + count))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct thread thread = {.stream = segment->stream,
                                .pid = columns->thread_pid[i],
                                .tid = columns->thread_tid[i],
                                .name = tables_string(tables, columns->thread_name[i]),
                                .process = tables_string(tables, columns->thread_process[i])};
        VEC_PUSH(&segment->threads, tables_thread(tables, thread, columns->thread_serial[i]));
        VEC_PUSH(&segment->thread_times, 0);
    }
    return true;
}

static bool add_modules(struct segment *segment, const Pb__Columns *columns)
{
    struct tables *tables = segment->tables;
    if (!tables_allow(tables, LIMIT_MODULES, segment->modules.count + columns->n_modules))
        return false;
    for (size_t i = 0; i < columns->n_modules; i++) {
        const Pb__Module *given = columns->modules[i];
        bool known_kind = (unsigned)given->kind <= PB__MODULE_KIND__MODULE_KIND_RUNTIME;
        struct module module = {.kind = known_kind ? given->kind
                                                   : PB__MODULE_KIND__MODULE_KIND_ANONYMOUS,
                                .path = tables_string(tables, given->path),
                                .stream = segment->stream};
        const struct stream_file *file = map_pointer(&segment->files, given->file);
        if (given->file && file) {
            module.identified = file->identified;
            module.digest = file->digest;
            module.size = file->size;
            module.modified_unix_s = file->modified_unix_s;
            module.problem = file->problem;
        } else if (given->file) {
            module.problem = "the recording ended before the file was identified";
        }
        VEC_PUSH(&segment->modules, tables_module(tables, module, given->file));
        VEC_PUSH(&segment->module_offsets, 0);
    }
    return true;
}

/* NULL if it has none that is sound. */
static const Pb__Code *keep_code(struct tables *tables, struct module *module,
                                 const Pb__Symbol *symbol)
{
    const Pb__Code *code = symbol->code;
    bool sound = code && symbol->size && code->instructions.len == symbol->size &&
                 code->n_row_line == code->n_row_offset && code->n_row_file == code->n_row_offset;
    for (size_t i = 0; sound && i < code->n_row_offset; i++)
        sound = code->row_offset[i] < symbol->size &&
                (!i || code->row_offset[i] >= code->row_offset[i - 1]);
    const Pb__Code *known = map_pointer(&module->codes, symbol->start);
    if (!sound || known)
        return known && known->instructions.len == symbol->size ? known : NULL;
    if (!tables_spend(tables, LIMIT_TEXT,
                      pb__code__get_packed_size(code) + 64 * (code->n_files + 4)))
        return NULL;
    return map_put(&module->codes, symbol->start)->pointer = message_copy(&code->base);
}

static bool add_renamings(struct segment *segment, const Pb__Columns *columns)
{
    if (!tables_spend(segment->tables, LIMIT_SYMBOLS, columns->n_renamings))
        return false;
    for (size_t i = 0; i < columns->n_renamings; i++) {
        const Pb__Renaming *renaming = columns->renamings[i];
        if (renaming->module >= segment->modules.count || renaming->offset == UINT64_MAX)
            return false;
        struct module *module =
            &segment->tables->profile->modules.items[segment->modules.items[renaming->module]];
        map_put(&module->renamings, renaming->offset)->number = renaming->real_offset;
    }
    return true;
}

static bool add_symbols(struct segment *segment, const Pb__Columns *columns)
{
    struct tables *tables = segment->tables;
    if (!tables_spend(tables, LIMIT_SYMBOLS, columns->n_symbols))
        return false;
    for (size_t i = 0; i < columns->n_symbols; i++) {
        const Pb__Symbol *symbol = columns->symbols[i];
        if (symbol->module >= segment->modules.count ||
            symbol->start + symbol->size < symbol->start)
            return false;
        struct module *module =
            &tables->profile->modules.items[segment->modules.items[symbol->module]];
        VEC_PUSH(&module->symbols,
                 {symbol->start, symbol->size, tables_string(tables, symbol->name),
                  tables_string(tables, symbol->file), symbol->line, symbol->inlined,
                  keep_code(tables, module, symbol)});
    }
    return true;
}

static bool add_frames(struct segment *segment, const Pb__Columns *columns)
{
    size_t count = columns->n_frame_module;
    if (columns->n_frame_offset != count ||
        !tables_allow(segment->tables, LIMIT_LOCATIONS, segment->frames.count + count))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint32_t module = columns->frame_module[i];
        if (module >= segment->modules.count)
            return false;
        uint64_t offset = segment->module_offsets.items[module] +=
            (uint64_t)columns->frame_offset[i];
        if (offset == UINT64_MAX)
            return false;
        VEC_PUSH(&segment->frames,
                 tables_location(segment->tables, segment->modules.items[module], offset));
        VEC_PUSH(&segment->frames_used, false);
    }
    return true;
}

/* Continues *node inwards by `count` new nodes, whose frames it takes from `frames`. */
static bool grow(struct segment *segment, uint32_t *node, uint32_t count, struct cursor *frames)
{
    if (count + (uint64_t)segment->tables->profile->nodes.items[*node].depth > MAX_DEPTH)
        return false;
    for (; count; count--) {
        uint32_t frame = cursor_u32(frames);
        frame = frame ? frame - 1 : segment->unused_frame;
        if (frames->failed || frame >= segment->frames.count)
            return false;
        segment->frames_used.items[frame] = true;
        while (segment->unused_frame < segment->frames.count &&
               segment->frames_used.items[segment->unused_frame])
            segment->unused_frame++;
        *node = tables_node(segment->tables, *node, segment->frames.items[frame]);
        VEC_PUSH(&segment->nodes, *node);
    }
    return true;
}

static bool add_rows(struct segment *segment, const Pb__Samples *rows, struct cursor *frames)
{
    size_t count = rows->n_thread;
    if (rows->n_cpu != count || rows->n_time != count || rows->n_stack != count ||
        rows->n_grow != count || (rows->n_weights && rows->n_weights != count) ||
        (rows->n_metrics && rows->n_metrics != count) ||
        !tables_spend(segment->tables, LIMIT_SAMPLES, count))
        return false;
    struct metric *metrics = segment->tables->profile->metrics.items;
    for (size_t i = 0; i < count; i++) {
        uint32_t thread = rows->thread[i],
                 given = rows->n_metrics ? rows->metrics[i] : rows->metric;
        if (given >= segment->metrics.count || thread >= segment->threads.count ||
            rows->stack[i] >= segment->nodes.count)
            return false;
        if (i + SAMPLES_AHEAD < count && rows->stack[i + SAMPLES_AHEAD] < segment->nodes.count)
            __builtin_prefetch(&segment->nodes.items[rows->stack[i + SAMPLES_AHEAD]]);
        uint32_t node = segment->nodes.items[rows->stack[i]];
        if (rows->grow[i] && !grow(segment, &node, rows->grow[i], frames))
            return false;
        if (rows->stand_in)
            node = rows->stand_in == PB__STAND_IN__STAND_IN_KERNEL ? NODE_KERNEL : NODE_UNSAMPLED;
        uint64_t time_us = segment->thread_times.items[thread] +=
            rows->interval_us + (uint64_t)rows->time[i];
        uint32_t metric = segment->metrics.items[given];
        if (metric == METRIC_SKIPPED)
            continue;
        double unit = metric == METRIC_WAIT ? 1e-9 : 1;
        struct sample sample = {
            .time_us = ((int64_t)time_us < 0 ? 0 : MIN(time_us, MAX_TIME_US)) & MAX_TIME_US,
            .cpu = (uint16_t)MIN(rows->cpu[i], CPU_UNKNOWN),
            .thread = segment->threads.items[thread],
            .node = node,
            .weight = unit * (double)(rows->n_weights ? rows->weights[i] : rows->weight)};
        VEC_PUSH(&metrics[metric].samples, sample);
    }
    return true;
}

static bool add_samples(struct segment *segment, const Pb__Columns *columns)
{
    struct profile *profile = segment->tables->profile;
    if (!tables_allow(segment->tables, LIMIT_NODES, segment->nodes.count + columns->n_node_frame))
        return false;
    AUTO_FREE size_t *counts = xcalloc(profile->metrics.count, sizeof(*counts));
    for (size_t i = 0; i < profile->metrics.count; i++)
        counts[i] = profile->metrics.items[i].samples.count;

    struct cursor frames =
        cursor_over(columns->node_frame, columns->n_node_frame * sizeof(*columns->node_frame));
    bool sound = true;
    for (size_t i = 0; sound && i < columns->n_samples; i++)
        sound = add_rows(segment, columns->samples[i], &frames);
    if (sound && !cursor_left(&frames) &&
        wait_reader_add(&segment->waits, segment->tables, columns->waits,
                        (struct id_table){segment->threads.items, segment->threads.count},
                        (struct id_table){segment->modules.items, segment->modules.count}))
        return true;
    for (size_t i = 0; i < profile->metrics.count; i++)
        profile->metrics.items[i].samples.count = counts[i];
    return false;
}

static bool check_cpu_times(struct segment *segment, const Pb__CpuTimes *times)
{
    if (!times)
        return true;
    if (times->n_total_us != times->n_thread ||
        (times->n_system_us && times->n_system_us != times->n_thread))
        return false;
    for (size_t i = 0; i < times->n_thread; i++) {
        if (times->thread[i] >= segment->threads.count || times->total_us[i] > MAX_TIME_US)
            return false;
    }
    return tables_spend(segment->tables, LIMIT_RECORDS, times->n_thread);
}

const Pb__Columns *segment_add_batch(struct segment *segment, const Pb__Batch *batch)
{
    if (batch->opens_segment)
        restart(segment);
    const Pb__Columns *columns = decompress(segment, batch->columns);
    bool sound = columns && add_threads(segment, columns) && add_modules(segment, columns) &&
                 add_symbols(segment, columns) && add_renamings(segment, columns) &&
                 add_frames(segment, columns) && check_cpu_times(segment, columns->cpu_times) &&
                 add_samples(segment, columns);
    return sound ? columns : NULL;
}

void segment_deinit(struct segment *segment)
{
    MAP_FOREACH(slot, &segment->files)
        free(slot->pointer);
    map_deinit(&segment->files);
    VEC_DEINIT(&segment->metrics);
    ZSTD_freeDCtx(segment->zstd);
    VEC_DEINIT(&segment->plain);
    decoder_deinit(&segment->decoder);
    VEC_DEINIT(&segment->threads);
    VEC_DEINIT(&segment->modules);
    VEC_DEINIT(&segment->frames);
    VEC_DEINIT(&segment->nodes);
    VEC_DEINIT(&segment->thread_times);
    VEC_DEINIT(&segment->module_offsets);
    VEC_DEINIT(&segment->frames_used);
}
