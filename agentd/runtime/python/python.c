#include "agentd/runtime/python/python.h"

#include "agentd/runtime/python/captures.h"
#include "common/clock.h"
#include "common/gil.h"

#include <errno.h>
#include <limits.h>

#define MISSED_NAME "[Python frames missed]"
#define MOST_KNOWN_FRAMES (64 * KIB)
/* The first few samples come before the engine is ready. */
#define MISSES_TO_MENTION 100
#define MISSED_ONE_IN 10

struct python {
    struct python_image image;
    bool probed, unreadable;
    uint64_t samples, misses;
    struct map known; /* a code's serial and an offset, to an index into `frames` plus 1 */
    VEC(struct frame) frames;
};

/* Of the walk in progress. */
static VEC(size_t) loops; /* where the output has the evaluation loop */
static VEC(struct frame) native;

bool python_is_likely(uint32_t pid)
{
    char program[PATH_MAX] = "";
    AUTO_FREE char *link = xasprintf("/proc/%u/exe", pid);
    return readlink(link, program, sizeof(program) - 1) > 0 && python_is_named(program);
}

static bool recognise(struct guest *guest, const struct mapping *mapping)
{
    struct python_image image;
    if (!python_image_find(mapping, &image))
        return false;
    struct python *python = guest->state = NEW(struct python);
    python->image = image;
    if (!*image.refusal) {
        captures_add(guest->space->pid, &image);
        captor_need(queue_captor(guest->queue), captures_take, now_ns());
    }
    return true;
}

static void forget_frames(struct guest *guest)
{
    struct python *python = guest->state;
    map_deinit(&python->known);
    VEC_DEINIT(&python->frames);
}

static void destroy(struct guest *guest)
{
    captures_remove(guest->space->pid);
    forget_frames(guest);
    free(guest->state);
}

static bool begin(struct runtime_walk *walk)
{
    struct python *python = walk->guest->state;
    const struct python_image *image = &python->image;
    if (*image->refusal) {
        runtime_notice(walk->guest,
                       "this is %s, so its stacks have native frames only; Sonde reads the usual "
                       "64-bit builds of CPython 3.%d to 3.%d",
                       image->refusal, PYTHON_OLDEST, PYTHON_NEWEST);
        return false;
    }
    if (!python->probed) {
        uint8_t byte;
        python->probed = true;
        python->unreadable =
            !runtime_read(walk->guest, image->base + image->loop.start, &byte, 1) &&
            errno != ESRCH && errno != EFAULT;
    }
    if (!python->unreadable && walk->record->type == RECORD_SAMPLE)
        captor_need(queue_captor(walk->guest->queue), captures_take, walk->record->time_ns);
    loops.count = 0;
    return !python->unreadable;
}

static bool beside(struct runtime_walk *walk, const struct native_frame *frame)
{
    const struct python_image *image = &((struct python *)walk->guest->state)->image;
    uint64_t address = frame->registers.pc - image->base - (walk->output->count > 0);
    if (extent_has(image->loop, address) || extent_has(image->cold, address))
        VEC_PUSH(&loops, walk->output->count);
    return true;
}

static struct python_stack *claim_for_look(struct runtime_walk *walk)
{
    const struct look *look = record_tail(walk->record);
    uint32_t pid = walk->guest->space->pid, tid = walk->guest->tid;
    struct python_stack *stack = captures_claim(pid, tid, look->time_ns);
    if (stack)
        return stack;
    /* The look may have come before the process was known, and the thread may still be there. */
    captor_take_look(queue_captor(walk->guest->queue), pid, tid, look);
    return captures_claim(pid, tid, look->time_ns);
}

static struct python_stack *claim_for_sample(struct runtime_walk *walk)
{
    const struct record *record = walk->record;
    struct python_stack *stack = captures_claim(record->pid, record->tid, record->time_ns);
    if (stack && stack->witness &&
        (record->sample.stack_size < WITNESS_SIZE ||
         witness_of(sample_stack(record)) != stack->witness))
        python_stack_release(&stack);
    struct python *python = walk->guest->state;
    python->samples++;
    python->misses += !stack && loops.count;
    python->probed &= stack || !loops.count; /* it can give up being readable at any time */
    if (python->misses > MISSES_TO_MENTION && python->misses * MISSED_ONE_IN > python->samples)
        runtime_notice(walk->guest,
                       "many samples have " MISSED_NAME ", as the agent could not read those "
                       "before they changed; record with %s",
                       queue_captor(walk->guest->queue)->grudging
                           ? "-p in place of -a"
                           : "--sudo, or with --engine ptrace");
    return stack;
}

static struct frame frame_of(struct guest *guest, const struct python_frame *frame)
{
    struct python *python = guest->state;
    const struct python_code *code = frame->code;
    if (python->frames.count > MOST_KNOWN_FRAMES)
        forget_frames(guest);
    struct map_slot *slot =
        map_put(&python->known, (uint64_t)code->serial << 32 | (uint32_t)(frame->offset + 2));
    if (!slot->number) {
        uint32_t line = code_line(code, python->image.layout.minor, frame->offset);
        VEC_PUSH(&python->frames, runtime_frame_in_file(guest, code->name, code->file, line));
        slot->number = python->frames.count;
    }
    return python->frames.items[slot->number - 1];
}

static void add(struct runtime_walk *walk, struct frame frame)
{
    if (!runtime_add(walk, frame))
        walk->output->end = END(DEPTH);
}

/* What a stack of native frames and one of Python frames are being merged from. */
struct merge {
    struct runtime_walk *walk;
    const struct python_stack *stack; /* NULL if it was missed */
    size_t next_native, next_python;
};

static bool is_plumbing(const struct merge *merge, size_t at)
{
    const struct python_image *image = &((struct python *)merge->walk->guest->state)->image;
    return image->is_only_python && native.items[at].binary->number == image->binary;
}

/* Up to `end`, less the interpreter's own frames on either side of an evaluation loop. */
static void add_native(struct merge *merge, size_t end)
{
    size_t at = merge->next_native;
    merge->next_native = end + 1;
    while (at && at < end && is_plumbing(merge, at))
        at++;
    for (bool at_loop = end < native.count; at_loop && end > at && is_plumbing(merge, end - 1);)
        end--;
    for (; at < end; at++)
        add(merge->walk, native.items[at]);
}

/* The frames of one call of the evaluation loop, or with `all` those of the rest too. */
static void add_python(struct merge *merge, bool all)
{
    struct runtime_walk *walk = merge->walk;
    if (!merge->stack) {
        struct frame missed = runtime_frame(walk->guest, MISSED_NAME, "", 0, false);
        const struct unwind_output *output = walk->output;
        if (!output->count ||
            memcmp(&output->frames[output->count - 1], &missed, sizeof(missed)) != 0)
            add(walk, missed);
        return;
    }
    while (merge->next_python < merge->stack->count) {
        const struct python_frame *frame = &merge->stack->frames[merge->next_python++];
        if (!frame->code->is_shim)
            add(walk, frame_of(walk->guest, frame));
        if (frame->is_entry && !all)
            return;
    }
}

/* Whether the innermost loop has yet to link its first frame, or has unlinked its last. */
static bool has_idle_loop(const struct python_stack *stack, const struct unwind_output *output)
{
    size_t entries = 0;
    for (size_t i = 0; stack && i < stack->count; i++)
        entries += stack->frames[i].is_entry;
    return stack && entries && !stack->is_cut && output->end == END(WHOLE) &&
           loops.count == entries + 1;
}

static bool waits_for_gil(const struct runtime_walk *walk)
{
    const struct python_image *image = &((struct python *)walk->guest->state)->image;
    const struct look *look = record_tail(walk->record);
    return walk->record->type != RECORD_SAMPLE && image->locks.size && look->object.futex &&
           extent_has(image->locks, look->object.futex - image->base) &&
           (image->is_only_python || image->layout.minor > PYTHON_OLDEST);
}

static void merge_frames(struct runtime_walk *walk, const struct python_stack *stack)
{
    struct unwind_output *output = walk->output;
    bool idle = has_idle_loop(stack, output);
    VEC_RESERVE(&native, output->count);
    native.count = output->count;
    memcpy(native.items, output->frames, native.count * sizeof(*native.items));
    output->count = 0;

    struct merge merge = {walk, stack, 0, 0};
    for (size_t i = 0; i < loops.count; i++) {
        add_native(&merge, loops.items[i]);
        if (!i && output->lock)
            add(walk, runtime_frame(walk->guest, GIL_FRAME, "", 0, false));
        if (i || !idle)
            add_python(&merge, i + 1 == loops.count);
        if (stack && stack->is_cut && merge.next_python == stack->count) {
            output->end = END(DEPTH);
            return;
        }
    }
    add_native(&merge, native.count);
}

static void finish(struct runtime_walk *walk)
{
    AUTO(python_stack_release)
    struct python_stack *stack =
        walk->record->type == RECORD_SAMPLE ? claim_for_sample(walk) : claim_for_look(walk);
    if (waits_for_gil(walk))
        walk->output->lock = GIL_OBJECT;
    while (loops.count && loops.items[loops.count - 1] >= walk->output->count)
        loops.count--;
    if (loops.count)
        merge_frames(walk, stack && stack->count ? stack : NULL);
}

const struct runtime python_runtime = {.module = "[python]",
                                       .recognise = recognise,
                                       .destroy = destroy,
                                       .forget_frames = forget_frames,
                                       .begin = begin,
                                       .beside = beside,
                                       .finish = finish};
