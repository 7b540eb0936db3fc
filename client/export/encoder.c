#include "client/export/encoder.h"

#include "client/symbols/listed.h"
#include "common/journal.h"

#include <glib.h>

/* A varint can be a quarter longer than its number, and one row can add a whole stack. */
#define BATCH_SIZE (MESSAGE_LIMIT / 4)

void *encoder_grow(struct encoder *encoder, void *items, size_t count, size_t size)
{
    encoder->held += size;
    return count & (count - 1) ? items : xrealloc(items, MAX(2 * count, 1), size);
}

void *encoder_copy(struct encoder *encoder, const ProtobufCMessage *message)
{
    encoder->held +=
        protobuf_c_message_get_packed_size(message) + message->descriptor->sizeof_message;
    return message_copy(message);
}

ProtobufCBinaryData encoder_text(struct encoder *encoder, const char *text)
{
    encoder->held += strlen(text);
    return bytes_of(xstrdup(text));
}

static void begin_batch(struct encoder *encoder, uint64_t sequence, uint64_t end_us)
{
    pb__batch__init(encoder->batch = NEW(Pb__Batch));
    pb__columns__init(encoder->columns = NEW(Pb__Columns));
    encoder->batch->sequence = sequence;
    encoder->batch->opens_segment = !sequence;
    encoder->batch->end_us = end_us;
    encoder->held = 0;
}

void encoder_init(struct encoder *encoder, const struct profile *profile, struct map *module_order,
                  int fd)
{
    *encoder = (struct encoder){.profile = profile,
                                .module_order = module_order,
                                .fd = fd,
                                .zstd = ZSTD_createCCtx(),
                                .node_ids = xcalloc(profile->nodes.count, sizeof(uint32_t)),
                                .node_count = PB__STACK_END__STACK_END_FIRST_NODE};
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_windowLog, SEGMENT_WINDOW_LOG);
    begin_batch(encoder, 0, 0);
}

static void write_batch(struct encoder *encoder)
{
    AUTO_FREE uint8_t *plain = xcalloc(pb__columns__get_packed_size(encoder->columns), 1);
    ZSTD_inBuffer in = {plain, pb__columns__pack(encoder->columns, plain), 0};
    ZSTD_outBuffer out = {xcalloc(ZSTD_compressBound(in.size), 1), ZSTD_compressBound(in.size), 0};
    size_t left = ZSTD_compressStream2(encoder->zstd, &out, &in, ZSTD_e_flush);
    encoder->batch->columns = (ProtobufCBinaryData){out.pos, out.dst};
    Pb__Entry entry = PB__ENTRY__INIT;
    entry.kind_case = PB__ENTRY__KIND_BATCH;
    entry.batch = encoder->batch;
    if (!encoder->error)
        encoder->error = left ? error_new("cannot compress samples: %s", ZSTD_getErrorName(left))
                              : journal_append(encoder->fd, &entry);
    pb__batch__free_unpacked(encoder->batch, NULL);
    pb__columns__free_unpacked(encoder->columns, NULL);
    map_deinit(&encoder->tasks);
}

void encoder_flush(struct encoder *encoder)
{
    uint64_t sequence = encoder->batch->sequence, end_us = encoder->batch->end_us;
    write_batch(encoder);
    begin_batch(encoder, sequence + 1, end_us);
}

void encoder_flush_if_full(struct encoder *encoder)
{
    if (encoder->held >= BATCH_SIZE)
        encoder_flush(encoder);
}

struct error *encoder_finish(struct encoder *encoder)
{
    write_batch(encoder);
    ZSTD_freeCCtx(encoder->zstd);
    struct map *maps[] = {&encoder->threads,       &encoder->modules, &encoder->frames,
                          &encoder->symbols,       &encoder->causes,  &encoder->thread_times,
                          &encoder->module_offsets};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_deinit(maps[i]);
    free(encoder->node_ids);
    VEC_DEINIT(&encoder->path);
    return encoder->error;
}

/* Gives the key's id, and whether this is its first use. */
static bool is_new(struct map *ids, uint64_t key, uint32_t *id)
{
    size_t known = ids->count;
    *id = (uint32_t)map_id(ids, key);
    return *id == known;
}

uint32_t encoder_thread(struct encoder *encoder, uint32_t index)
{
    uint32_t id;
    if (!is_new(&encoder->threads, index, &id))
        return id;
    const struct thread *thread = &encoder->profile->threads.items[index];
    APPEND(encoder, encoder->columns, thread_serial, thread->life);
    APPEND(encoder, encoder->columns, thread_pid, thread->pid);
    APPEND(encoder, encoder->columns, thread_tid, thread->tid);
    APPEND(encoder, encoder->columns, thread_name, encoder_text(encoder, thread->name));
    APPEND(encoder, encoder->columns, thread_process, encoder_text(encoder, thread->process));
    return id;
}

/* Every module gets a File of its own, which keeps apart those that have one path and no hash. */
uint32_t encoder_module(struct encoder *encoder, uint32_t index)
{
    uint32_t id;
    if (!is_new(&encoder->modules, index, &id))
        return id;
    map_id(encoder->module_order, index);
    const struct module *from = &encoder->profile->modules.items[index];
    Pb__Module module = PB__MODULE__INIT;
    Pb__File file = PB__FILE__INIT;
    module.kind = from->kind;
    module.path = bytes_of(from->path);
    module.file = file.number = id + 1;
    file.sha256 =
        (ProtobufCBinaryData){from->identified ? DIGEST_SIZE : 0, (uint8_t *)from->digest.bytes};
    file.size = from->size;
    file.modified_unix_s = from->modified_unix_s;
    file.problem = (char *)(from->problem ?: "");
    APPEND(encoder, encoder->columns, modules, encoder_copy(encoder, &module.base));
    APPEND(encoder, encoder->batch, files, encoder_copy(encoder, &file.base));
    return id;
}

uint32_t encoder_task(struct encoder *encoder, uint32_t index)
{
    if (!encoder->columns->tasks)
        pb__tasks__init(encoder->columns->tasks = NEW(Pb__Tasks));
    uint32_t id;
    if (is_new(&encoder->tasks, index, &id)) {
        const struct task *task = &encoder->profile->tasks.items[index];
        APPEND(encoder, encoder->columns->tasks, names, encoder_text(encoder, task->name));
        APPEND(encoder, encoder->columns->tasks, kinds, task->kind);
    }
    return id;
}

static void define_symbol(struct encoder *encoder, uint32_t module, const struct location *location)
{
    const struct module *listed = &encoder->profile->modules.items[location->module];
    const struct map_slot *renamed = map_find(&listed->renamings, location->offset);
    if (renamed) {
        Pb__Renaming renaming = PB__RENAMING__INIT;
        renaming.module = module;
        renaming.offset = location->offset;
        renaming.real_offset = renamed->number;
        APPEND(encoder, encoder->columns, renamings, encoder_copy(encoder, &renaming.base));
    }
    const struct module_symbol *from =
        listed_symbol_at(listed, renamed ? renamed->number : location->offset);
    uint32_t id;
    if (!from || !is_new(&encoder->symbols, (uintptr_t)from, &id))
        return;
    Pb__Symbol symbol = PB__SYMBOL__INIT;
    symbol.module = module;
    symbol.start = from->start;
    symbol.size = from->size;
    symbol.name = bytes_of(from->name);
    symbol.file = bytes_of(from->file);
    symbol.line = from->line;
    symbol.inlined = from->inlined;
    symbol.code = encoder->with_code ? (Pb__Code *)from->code : NULL;
    APPEND(encoder, encoder->columns, symbols, encoder_copy(encoder, &symbol.base));
}

static uint32_t frame_for(struct encoder *encoder, uint32_t node)
{
    uint32_t id, index = encoder->profile->nodes.items[node].location;
    if (!is_new(&encoder->frames, index, &id))
        return id;
    const struct location *location = &encoder->profile->locations.items[index];
    uint32_t module = encoder_module(encoder, location->module);
    define_symbol(encoder, module, location);
    struct map_slot *previous = map_put(&encoder->module_offsets, module);
    APPEND(encoder, encoder->columns, frame_module, module);
    APPEND(encoder, encoder->columns, frame_offset, (int64_t)(location->offset - previous->number));
    previous->number = location->offset;
    encoder_flush_if_full(encoder);
    return id;
}

static Pb__Samples *rows_for(struct encoder *encoder, uint32_t metric, Pb__StandIn stand_in)
{
    Pb__Columns *columns = encoder->columns;
    Pb__Samples *rows = columns->n_samples ? columns->samples[columns->n_samples - 1] : NULL;
    if (rows && rows->metric == metric && rows->stand_in == stand_in)
        return rows;
    pb__samples__init(rows = NEW(Pb__Samples));
    rows->metric = metric;
    rows->stand_in = stand_in;
    APPEND(encoder, columns, samples, rows);
    return rows;
}

/* Defines the nodes of a stack that are new, and returns the innermost that was not. */
static uint32_t define_nodes(struct encoder *encoder, uint32_t node)
{
    encoder->path.count = 0;
    for (; node >= NODE_FIRST_FRAME && !encoder->node_ids[node];
         node = encoder->profile->nodes.items[node].parent)
        VEC_PUSH(&encoder->path, node);
    /* A batch may end among the frames, but the nodes must be in their row's. */
    for (size_t i = encoder->path.count; i--;)
        frame_for(encoder, encoder->path.items[i]);
    for (size_t i = encoder->path.count; i--;) {
        uint32_t frame = frame_for(encoder, encoder->path.items[i]);
        APPEND(encoder, encoder->columns, node_frame,
               frame == encoder->unused_frame ? 0 : frame + 1);
        encoder->unused_frame += frame == encoder->unused_frame;
        encoder->node_ids[encoder->path.items[i]] = encoder->node_count++;
    }
    return node < NODE_KERNEL ? node : encoder->node_ids[node];
}

void encoder_add_row(struct encoder *encoder, uint32_t metric, struct sample sample,
                     uint64_t weight)
{
    uint32_t thread = encoder_thread(encoder, sample.thread);
    uint32_t known = define_nodes(encoder, sample.node);
    Pb__StandIn stand_in = metric                          ? PB__STAND_IN__STAND_IN_NONE
                           : sample.node == NODE_KERNEL    ? PB__STAND_IN__STAND_IN_KERNEL
                           : sample.node == NODE_UNSAMPLED ? PB__STAND_IN__STAND_IN_UNSAMPLED
                                                           : PB__STAND_IN__STAND_IN_NONE;
    Pb__Samples *rows = rows_for(encoder, metric, stand_in);
    struct map_slot *previous = map_put(&encoder->thread_times, thread);
    APPEND(encoder, rows, time, (int64_t)(sample.time_us - previous->number));
    previous->number = sample.time_us;
    APPEND(encoder, rows, thread, thread);
    APPEND(encoder, rows, cpu, sample.cpu);
    APPEND(encoder, rows, stack, known);
    APPEND(encoder, rows, grow, (uint32_t)encoder->path.count);
    APPEND(encoder, rows, weights, weight);
    encoder->batch->samples++;
}
