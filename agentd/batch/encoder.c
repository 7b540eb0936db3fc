#include "agentd/batch/encoder.h"

#include "agentd/batch/columns.h"
#include "agentd/unwind/unwind.h"

#define FIRST_NODE PB__STACK_END__STACK_END_FIRST_NODE
#define PATH_LIMIT (UNWIND_FRAME_LIMIT + 256)
#define OFFSET_BITS 48
#define PATHS 8
#define KEY_MODULES 4096 /* which leaves 20 bits of a node's key for its parent */

/* A segment ends at any of these. The deepest stack more still leaves each table at 2 MiB. */
#define SEGMENT_US (UINT64_C(120) * 1000000)
#define SEGMENT_NODES 88000
#define SEGMENT_MODULES 4096
#define SEGMENT_THREADS 32768
#define BATCH_ROWS 32768
#define BATCH_CAUSES 4096
#define BATCH_SYMBOL_BYTES MIB
/* One stack could hold more than a message can. Past this, its frames go without their names. */
#define MOST_SYMBOL_BYTES (4 * MIB)

struct step {
    uint32_t binary, node;
    uint64_t offset;
};

/* A thread's last stack, outermost first. Its next one usually shares most of it. */
struct path {
    size_t length;
    Pb__StackEnd end;
    struct step steps[PATH_LIMIT];
};

struct encoder {
    file_number_fn *file_number;
    void *context;
    struct columns columns;
    size_t rows, samples, symbol_bytes;

    uint32_t segments_ended;
    bool segment_begun, closing;
    uint64_t segment_start_us;
    struct map threads, modules, symbols, frames, nodes; /* each to an id plus 1 */
    VEC(uint64_t) thread_time, module_offset;            /* the last ones, by id */
    VEC(uint64_t) node_keys;  /* `nodes` lacks those that were made straight after their parent */
    struct path paths[PATHS]; /* shared by threads whose serials are that far apart */
};

struct encoder *encoder_create(file_number_fn *file_number, void *context)
{
    struct encoder *encoder = NEW(struct encoder);
    encoder->file_number = file_number;
    encoder->context = context;
    columns_init(&encoder->columns);
    return encoder;
}

static void end_segment(struct encoder *encoder)
{
    struct map *tables[] = {&encoder->threads, &encoder->modules, &encoder->symbols,
                            &encoder->frames, &encoder->nodes};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        map_deinit(tables[i]);
    VEC_DEINIT(&encoder->thread_time);
    VEC_DEINIT(&encoder->module_offset);
    VEC_DEINIT(&encoder->node_keys);
    for (size_t i = 0; i < PATHS; i++)
        encoder->paths[i].length = 0;
    encoder->segment_begun = encoder->closing = false;
    encoder->segments_ended++;
    wait_columns_deinit(&encoder->columns.waits);
}

void encoder_destroy(struct encoder *encoder)
{
    if (!encoder)
        return;
    end_segment(encoder);
    columns_deinit(&encoder->columns);
    free(encoder);
}

/* Ids count from 0 in the order in which keys first come. */
static uint32_t intern(struct map *table, uint64_t key, bool *is_new)
{
    struct map_slot *slot = map_put(table, key);
    *is_new = !slot->number;
    if (*is_new)
        slot->number = table->count;
    return (uint32_t)slot->number - 1;
}

uint32_t encoder_thread_id(struct encoder *encoder, const struct thread *thread)
{
    const struct process *process = thread->process;
    bool is_new;
    uint32_t id =
        intern(&encoder->threads,
               (uint64_t)thread->serial << 32 | (thread->renames + process->renames), &is_new);
    if (is_new) {
        struct columns *columns = &encoder->columns;
        VEC_PUSH(&columns->thread_serial, thread->serial);
        VEC_PUSH(&columns->thread_pid, process->space.pid);
        VEC_PUSH(&columns->thread_tid, thread->tid);
        VEC_PUSH(&columns->thread_name, bytes_of(xstrdup(thread->title ?: thread->name)));
        VEC_PUSH(&columns->thread_process,
                 bytes_of(xstrdup(*process->name ? process->name : thread->name)));
        VEC_PUSH(&encoder->thread_time, 0);
    }
    return id;
}

static uint32_t module_id(struct encoder *encoder, const struct thread *thread,
                          struct binary *binary)
{
    bool is_new;
    uint32_t id = intern(&encoder->modules, binary->number, &is_new);
    if (is_new) {
        Pb__Module *module = NEW(Pb__Module);
        pb__module__init(module);
        module->kind = binary->kind;
        module->path = bytes_of(xstrdup(binary->path));
        module->file = binary->symbols ? 0 : encoder->file_number(encoder->context, binary, thread);
        VEC_PUSH(&encoder->columns.modules, module);
        VEC_PUSH(&encoder->module_offset, 0);
    }
    return id;
}

static uint64_t place_key(uint32_t module, uint64_t offset)
{
    return (uint64_t)module << OFFSET_BITS | (offset & ((UINT64_C(1) << OFFSET_BITS) - 1));
}

static void define_symbol(struct encoder *encoder, uint32_t module, const struct symbol *symbol)
{
    if (encoder->symbol_bytes > MOST_SYMBOL_BYTES)
        return;
    bool is_new;
    intern(&encoder->symbols, place_key(module, symbol->start), &is_new);
    if (!is_new)
        return;
    Pb__Symbol *message = NEW(Pb__Symbol);
    pb__symbol__init(message);
    message->module = module;
    message->start = symbol->start;
    message->size = symbol->size;
    message->name = bytes_of(xstrdup(symbol->name));
    if (symbol->file)
        message->file = bytes_of(xstrdup(symbol->file));
    message->line = symbol->line;
    message->inlined = symbol->inlined;
    message->code = symbol->code ? message_copy(&symbol->code->base) : NULL;
    encoder->symbol_bytes += pb__symbol__get_packed_size(message);
    VEC_PUSH(&encoder->columns.symbols, message);
}

void encoder_add_symbol(struct encoder *encoder, const struct thread *thread,
                        const struct symbol *symbol)
{
    define_symbol(encoder, module_id(encoder, thread, symbol->binary), symbol);
}

void encoder_add_renaming(struct encoder *encoder, uint64_t offset, struct frame real)
{
    Pb__Renaming *message = NEW(Pb__Renaming);
    pb__renaming__init(message);
    message->module = module_id(encoder, NULL, real.binary);
    message->offset = offset;
    message->real_offset = real.offset;
    define_symbol(encoder, message->module, symbols_find(real.binary->symbols, real.offset));
    VEC_PUSH(&encoder->columns.renamings, message);
    encoder->rows++;
}

/* A stack that is being interned, from its root inwards. */
struct descent {
    const struct thread *thread;
    struct path *path;
    uint32_t node;
    size_t depth;
    bool shared;          /* so far it is the same as the last stack */
    uint32_t known, grow; /* the last node that was already defined, and the new ones after it */
    uint32_t binary, module;
};

/* As a node refers to it: 0 if it is defined here, and else its id plus 1. */
static uint32_t frame_reference(struct encoder *encoder, uint32_t module, const struct frame *frame)
{
    bool is_new;
    uint64_t offset = frame->offset;
    uint32_t id = intern(&encoder->frames, place_key(module, offset), &is_new);
    if (!is_new)
        return id + 1;
    if (frame->binary->symbols)
        define_symbol(encoder, module, symbols_find(frame->binary->symbols, offset));
    uint64_t *last = &encoder->module_offset.items[module];
    VEC_PUSH(&encoder->columns.frame_module, module);
    VEC_PUSH(&encoder->columns.frame_offset, (int64_t)(offset - *last));
    *last = offset;
    return 0;
}

/* Most nodes are made straight after their parent. Those are found there, and spare the map. */
static uint32_t intern_node(struct encoder *encoder, uint32_t parent, uint64_t key, bool *is_new)
{
    __auto_type keys = &encoder->node_keys;
    size_t index = parent < FIRST_NODE ? SIZE_MAX : parent + 1 - FIRST_NODE;
    if (index != keys->count && (index > keys->count || keys->items[index] != key)) {
        struct map_slot *slot = map_put(&encoder->nodes, key);
        slot->number = slot->number ?: keys->count + 1;
        index = slot->number - 1;
    }
    *is_new = index == keys->count;
    if (*is_new)
        VEC_PUSH(keys, key);
    return FIRST_NODE + (uint32_t)index;
}

/* Nearly every frame fits in its node's key as it is, which saves looking the frame up. */
static void descend(struct encoder *encoder, struct descent *descent, const struct frame *frame)
{
    if (descent->binary != frame->binary->number) {
        descent->binary = frame->binary->number;
        descent->module = module_id(encoder, descent->thread, frame->binary);
    }
    bool fits = frame->offset <= UINT32_MAX && descent->module < KEY_MODULES - 1, is_new;
    uint64_t place = (uint64_t)descent->module << 32 | frame->offset;
    uint32_t reference = 0;
    if (!fits) {
        reference = frame_reference(encoder, descent->module, frame);
        place = (uint64_t)(KEY_MODULES - 1) << 32 | (reference ? reference : encoder->frames.count);
    }
    uint64_t key = (uint64_t)descent->node * KEY_MODULES << 32 | place;
    descent->node = intern_node(encoder, descent->node, key, &is_new);
    if (!is_new) {
        descent->known = descent->node;
        return;
    }
    VEC_PUSH(&encoder->columns.node_frame,
             fits ? frame_reference(encoder, descent->module, frame) : reference);
    descent->grow++;
}

static void descend_all(struct encoder *encoder, struct descent *descent,
                        const struct frame *frames, size_t count)
{
    while (count-- > 0 && descent->depth < PATH_LIMIT) {
        const struct frame *frame = &frames[count];
        struct step *step = &descent->path->steps[descent->depth];
        descent->shared = descent->shared && descent->depth < descent->path->length &&
                          step->offset == frame->offset && step->binary == frame->binary->number;
        if (descent->shared) {
            descent->node = descent->known = step->node;
        } else {
            descend(encoder, descent, frame);
            *step = (struct step){frame->binary->number, descent->node, frame->offset};
        }
        descent->depth++;
    }
}

void encoder_add_row(struct encoder *encoder, const struct row *row)
{
    struct path *path = &encoder->paths[row->thread->serial % PATHS];
    struct descent descent = {.thread = row->thread,
                              .path = path,
                              .node = row->end,
                              .known = row->end,
                              .shared = row->end == path->end};
    descend_all(encoder, &descent, row->user, row->user_count);
    descend_all(encoder, &descent, row->kernel, row->kernel_count);
    path->length = descent.depth;
    path->end = row->end;

    uint32_t thread = encoder_thread_id(encoder, row->thread);
    uint64_t *last_time = &encoder->thread_time.items[thread];
    struct series *series = columns_series(&encoder->columns, row->metric, row->interval_us);
    VEC_PUSH(&series->thread, thread);
    VEC_PUSH(&series->cpu, row->cpu);
    VEC_PUSH(&series->time, (int64_t)(row->time_us - *last_time - row->interval_us));
    VEC_PUSH(&series->stack, descent.known);
    VEC_PUSH(&series->grow, descent.grow);
    VEC_PUSH(&series->weights, row->weight);
    *last_time = row->time_us;
    encoder->rows++;
    encoder->samples += row->metric == 0;
}

void encoder_add_cpu_time(struct encoder *encoder, const struct thread *thread, uint64_t total_us,
                          uint64_t system_us)
{
    struct columns *columns = &encoder->columns;
    VEC_PUSH(&columns->timed_thread, encoder_thread_id(encoder, thread));
    VEC_PUSH(&columns->total_us, total_us);
    VEC_PUSH(&columns->system_us, system_us);
    encoder->rows++;
}

void encoder_add_untimed(struct encoder *encoder, uint32_t threads)
{
    encoder->columns.untimed_threads += threads;
}

void encoder_add_reading(struct encoder *encoder, Pb__Reading *reading)
{
    VEC_PUSH(&encoder->columns.readings, reading);
}

void encoder_set_tasks(struct encoder *encoder, Pb__Tasks *tasks)
{
    encoder->columns.tasks = tasks;
}

void encoder_add_wait(struct encoder *encoder, const struct row *row,
                      const struct wait_cause *cause, uint64_t span_us, uint32_t count)
{
    struct wait_columns *waits = &encoder->columns.waits;
    uint32_t module = cause->binary ? module_id(encoder, row->thread, cause->binary) + 1 : 0;
    VEC_PUSH(&waits->cause, wait_columns_cause(waits, cause, module));
    VEC_PUSH(&waits->count, count);
    VEC_PUSH(&waits->span_us, span_us);
    encoder_add_row(encoder, row);
}

void encoder_add_sighting(struct encoder *encoder, const struct wait_sighting *sighting,
                          uint64_t row_ns)
{
    wait_columns_add_sighting(&encoder->columns.waits, sighting, row_ns);
    encoder->rows++;
}

void encoder_close_wait(struct encoder *encoder, const struct thread *thread, uint64_t end_us)
{
    VEC_PUSH(&encoder->columns.waits.closed_thread, encoder_thread_id(encoder, thread));
    VEC_PUSH(&encoder->columns.waits.closed_us, end_us);
}

void encoder_extend_waits(struct encoder *encoder, uint64_t until_us)
{
    encoder->columns.waits.open_until_us = until_us;
}

uint32_t encoder_segment(const struct encoder *encoder)
{
    return encoder->segments_ended + 1;
}

static bool segment_is_full(const struct encoder *encoder)
{
    return encoder->node_keys.count >= SEGMENT_NODES || encoder->modules.count >= SEGMENT_MODULES ||
           encoder->threads.count >= SEGMENT_THREADS;
}

void encoder_close_segment(struct encoder *encoder)
{
    encoder->closing = true;
}

bool encoder_is_full(const struct encoder *encoder)
{
    return encoder->rows >= BATCH_ROWS || encoder->columns.waits.causes.count >= BATCH_CAUSES ||
           encoder->symbol_bytes >= BATCH_SYMBOL_BYTES || segment_is_full(encoder);
}

void encoder_seal(struct encoder *encoder, Pb__Batch *batch)
{
    batch->opens_segment = !encoder->segment_begun;
    batch->samples = encoder->samples;
    batch->columns = columns_compress(&encoder->columns, batch->opens_segment);
    encoder->rows = encoder->samples = encoder->symbol_bytes = 0;
    encoder->segment_begun = true;
    if (encoder->closing || segment_is_full(encoder) ||
        batch->end_us - encoder->segment_start_us >= SEGMENT_US) {
        end_segment(encoder);
        encoder->segment_start_us = batch->end_us;
    }
}
