/* Writes results by the schema alone, sharing no code with the agent's encoder. */
#pragma once

#include "client/store/result.h"
#include "common/journal.h"
#include "common/map.h"
#include "common/vec.h"

#include <glib.h>
#include <zstd.h>

#define WHOLE PB__STACK_END__STACK_END_WHOLE
#define WRITER_PERIOD_US 1000

/* The metrics of every stream that it writes. */
enum {
    WRITER_CPU,
    WRITER_WAIT,
    WRITER_FAULTS,
    WRITER_FUTURE,
    WRITER_METRICS
};

struct writer {
    /* A test may set these before writer_flush(). */
    Pb__Batch batch;
    uint32_t metric;
    void (*tamper)(Pb__Columns *columns);

    int fd;
    ZSTD_CCtx *zstd;
    Pb__Columns columns;
    Pb__Samples rows;
    Pb__CpuTimes times;
    GPtrArray *memory; /* of this batch */
    struct map nodes, thread_times, module_offsets;
    uint32_t threads, modules, frames;
};

static inline void must(struct error *error)
{
    if (error)
        g_error("%s", error->message);
}

/* Columns double whenever they reach a power of two. */
static inline void *writer_room(struct writer *writer, void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    void *grown = xcalloc(MAX(2 * count, 1), size);
    if (count)
        memcpy(grown, items, count * size);
    g_ptr_array_add(writer->memory, grown);
    return grown;
}

#define APPEND(writer, message, field, value)                                                      \
    ((writer)->message.field =                                                                     \
         writer_room(writer, (writer)->message.field, (writer)->message.n_##field,                 \
                     sizeof(*(writer)->message.field)),                                            \
     (writer)->message.field[(writer)->message.n_##field++] = (value))

static inline void *writer_keep(struct writer *writer, const void *bytes, size_t size)
{
    void *copy = g_memdup2(bytes, size);
    g_ptr_array_add(writer->memory, copy);
    return copy;
}

static inline void writer_clear(struct writer *writer, uint64_t sequence)
{
    g_ptr_array_set_size(writer->memory, 0);
    pb__batch__init(&writer->batch);
    pb__columns__init(&writer->columns);
    pb__samples__init(&writer->rows);
    pb__cpu_times__init(&writer->times);
    writer->batch.sequence = sequence;
    writer->rows.interval_us = WRITER_PERIOD_US;
    writer->tamper = NULL;
}

/* Forgets every id. */
static inline void writer_new_segment(struct writer *writer)
{
    ZSTD_CCtx_reset(writer->zstd, ZSTD_reset_session_only);
    map_deinit(&writer->nodes);
    map_deinit(&writer->thread_times);
    map_deinit(&writer->module_offsets);
    writer->threads = writer->modules = writer->frames = 0;
    writer->batch.opens_segment = true;
}

/* A test may set this, to change the headers of the streams that it begins from then on. */
static void (*writer_amend_header)(Pb__Header *header);

static inline void writer_begin(struct writer *writer, struct result *result, uint32_t stream,
                                Pb__MetricKind kind, bool kernel_sampled)
{
    *writer =
        (struct writer){.zstd = ZSTD_createCCtx(), .memory = g_ptr_array_new_with_free_func(free)};
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_windowLog, SEGMENT_WINDOW_LOG);
    writer_clear(writer, 0);
    writer_new_segment(writer);
    must(result_add_stream(result, stream, &writer->fd));

    const Pb__MetricKind kinds[] = {kind, PB__METRIC_KIND__METRIC_KIND_WAIT,
                                    PB__METRIC_KIND__METRIC_KIND_EVENT, 99};
    char *names[] = {"cpu", "wait", "faults", "future"};
    Pb__Metric metrics[WRITER_METRICS], *pointers[WRITER_METRICS];
    for (size_t i = 0; i < WRITER_METRICS; i++) {
        pb__metric__init(pointers[i] = &metrics[i]);
        metrics[i].name = names[i];
        metrics[i].kind = kinds[i];
        metrics[i].per_second = 2000000000;
    }
    Pb__Host host = PB__HOST__INIT;
    Pb__Header header = PB__HEADER__INIT;
    header.host = &host;
    g_autofree char *label = g_strdup_printf("host%u", stream);
    header.label = bytes_of(label);
    header.engine = "test";
    header.frequency = 1000000 / WRITER_PERIOD_US;
    header.kernel_sampled = kernel_sampled;
    header.n_metrics = WRITER_METRICS;
    header.metrics = pointers;
    if (writer_amend_header)
        writer_amend_header(&header);
    Pb__Entry entry = PB__ENTRY__INIT;
    entry.kind_case = PB__ENTRY__KIND_HEADER;
    entry.header = &header;
    must(journal_append(writer->fd, &entry));
}

/* Its tid is its serial plus 100. */
static inline uint32_t writer_thread(struct writer *writer, uint32_t serial, uint32_t pid,
                                     const char *name, const char *process)
{
    APPEND(writer, columns, thread_serial, serial);
    APPEND(writer, columns, thread_pid, pid);
    APPEND(writer, columns, thread_tid, serial + 100);
    APPEND(writer, columns, thread_name, bytes_of(name));
    APPEND(writer, columns, thread_process, bytes_of(process));
    return writer->threads++;
}

static inline uint32_t writer_module(struct writer *writer, Pb__ModuleKind kind, const char *path,
                                     uint32_t file)
{
    Pb__Module module = PB__MODULE__INIT;
    module.kind = kind;
    module.path = bytes_of(path);
    module.file = file;
    APPEND(writer, columns, modules, writer_keep(writer, &module, sizeof(module)));
    return writer->modules++;
}

/* With a name, it also defines a function of 16 bytes there. */
static inline uint32_t writer_frame(struct writer *writer, uint32_t module, uint64_t offset,
                                    const char *name)
{
    if (name) {
        Pb__Symbol symbol = PB__SYMBOL__INIT;
        symbol.module = module;
        symbol.start = offset;
        symbol.size = 16;
        symbol.name = bytes_of(writer_keep(writer, name, strlen(name) + 1));
        APPEND(writer, columns, symbols, writer_keep(writer, &symbol, sizeof(symbol)));
    }
    struct map_slot *previous = map_put(&writer->module_offsets, module);
    APPEND(writer, columns, frame_module, module);
    APPEND(writer, columns, frame_offset, (int64_t)(offset - previous->number));
    previous->number = offset;
    return writer->frames++;
}

struct row {
    uint32_t thread, cpu, end;
    uint64_t time_us, weight;
    size_t depth;
    const uint32_t *frames; /* outermost first */
};

#define STACK(...)                                                                                 \
    .frames = (const uint32_t[]){__VA_ARGS__}, .depth = COUNT_OF(((uint32_t[]){__VA_ARGS__}))

static inline void writer_sample(struct writer *writer, struct row row)
{
    uint32_t node = row.end, known = node, grown = 0;
    for (size_t i = 0; i < row.depth; i++) {
        struct map_slot *slot = map_put(&writer->nodes, (uint64_t)node << 32 | row.frames[i]);
        if (!slot->number) {
            slot->number = PB__STACK_END__STACK_END_FIRST_NODE + writer->nodes.count - 1;
            APPEND(writer, columns, node_frame, row.frames[i] + 1);
            grown++;
        }
        node = (uint32_t)slot->number;
        known = grown ? known : node;
    }
    struct map_slot *previous = map_put(&writer->thread_times, row.thread);
    APPEND(writer, rows, time, (int64_t)(row.time_us - previous->number - WRITER_PERIOD_US));
    previous->number = row.time_us;
    APPEND(writer, rows, thread, row.thread);
    APPEND(writer, rows, cpu, row.cpu);
    APPEND(writer, rows, stack, known);
    APPEND(writer, rows, grow, grown);
    if (row.weight)
        APPEND(writer, rows, weights, row.weight);
}

static inline void writer_account(struct writer *writer, uint32_t thread, uint64_t total_us,
                                  uint64_t system_us)
{
    APPEND(writer, times, thread, thread);
    APPEND(writer, times, total_us, total_us);
    APPEND(writer, times, system_us, system_us);
}

static inline void writer_loss(struct writer *writer, Pb__LossCause cause, uint64_t samples,
                               uint64_t begin_us, uint64_t end_us)
{
    Pb__Loss loss = PB__LOSS__INIT;
    loss.cause = cause;
    loss.samples = samples;
    loss.begin_us = begin_us;
    loss.end_us = end_us;
    APPEND(writer, batch, losses, writer_keep(writer, &loss, sizeof(loss)));
}

static inline void writer_file(struct writer *writer, uint32_t number, struct digest digest)
{
    Pb__File file = PB__FILE__INIT;
    file.number = number;
    file.sha256 = (ProtobufCBinaryData){DIGEST_SIZE, writer_keep(writer, &digest, DIGEST_SIZE)};
    APPEND(writer, batch, files, writer_keep(writer, &file, sizeof(file)));
}

/* Ends a batch, and returns the journal's size. */
static inline size_t writer_flush(struct writer *writer, uint64_t end_us)
{
    writer->rows.metric = writer->metric;
    writer->rows.weight = (uint64_t)WRITER_PERIOD_US * 1000;
    APPEND(writer, columns, samples, &writer->rows);
    writer->columns.cpu_times = &writer->times;
    if (writer->tamper)
        writer->tamper(&writer->columns);
    size_t size = pb__columns__get_packed_size(&writer->columns);
    AUTO_FREE uint8_t *plain = xcalloc(size, 1), *packed = xcalloc(ZSTD_compressBound(size), 1);
    ZSTD_inBuffer in = {plain, pb__columns__pack(&writer->columns, plain), 0};
    ZSTD_outBuffer out = {packed, ZSTD_compressBound(size), 0};
    g_assert_true(ZSTD_compressStream2(writer->zstd, &out, &in, ZSTD_e_flush) == 0);

    writer->batch.columns = (ProtobufCBinaryData){out.pos, packed};
    writer->batch.end_us = end_us;
    writer->batch.samples += writer->rows.n_thread;
    Pb__Entry entry = PB__ENTRY__INIT;
    entry.kind_case = PB__ENTRY__KIND_BATCH;
    entry.batch = &writer->batch;
    must(journal_append(writer->fd, &entry));
    writer_clear(writer, writer->batch.sequence + 1);
    return (size_t)lseek(writer->fd, 0, SEEK_END);
}

static inline void writer_end(struct writer *writer, bool with_footer)
{
    Pb__Footer footer = PB__FOOTER__INIT;
    footer.stream_bytes = 1234;
    Pb__Entry entry = PB__ENTRY__INIT;
    entry.kind_case = PB__ENTRY__KIND_FOOTER;
    entry.footer = &footer;
    if (with_footer)
        must(journal_append(writer->fd, &entry));
    writer_new_segment(writer);
    ZSTD_freeCCtx(writer->zstd);
    g_ptr_array_unref(writer->memory);
    close_fd(&writer->fd);
}
