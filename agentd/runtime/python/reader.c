#include "agentd/runtime/python/reader.h"

#include "agentd/host/system_call.h"
#include "common/clock.h"

#define MOST_STATES 16384
#define MOST_THREADS 4096
#define LISTING_ONE_IN 100
#define LONGEST_REST 32
#define MOST_CANDIDATES 8
/* A reading that is quicker than this has not lost its CPU. */
#define UNBROKEN_NS (20 * NS_PER_US)
#define EVIDENCE_STEP (2 * KIB)
#define EVIDENCE_REACH (64 * KIB)

/* A frame as it lies in the process. */
struct link {
    uint64_t address, code, instruction;
    bool is_entry, is_marker;
};

struct chain {
    size_t count;
    struct link links[DEEPEST_STACK];
};

struct python_thread {
    struct thread_state_entry state; /* zeroes until it is found */
    uint64_t cframe;
    VEC(struct link) last;   /* its frames at the last capture */
    unsigned failures, rest; /* one that runs no Python is searched for less and less often */
};

static size_t frame_size(const struct python_layout *layout)
{
    __auto_type at = &layout->frame;
    return MAX(MAX(at->previous, at->code), MAX(at->instruction, at->entry)) + sizeof(uint64_t);
}

/* 0 if it has none, or the state is no longer that thread's. */
static uint64_t current_frame(const struct python_layout *layout, struct peeker *peeker,
                              struct thread_state_entry state, uint64_t *cframe)
{
    if (peek_word(peeker, state.address + layout->thread.id) != state.thread_id)
        return 0;
    uint64_t frame = peek_word(peeker, state.address + layout->thread.frame);
    if (layout->minor != 11 && layout->minor != 12)
        return frame;
    *cframe = frame + layout->frame_in_cframe;
    return peek_word(peeker, *cframe);
}

static void list_states(struct python_reader *reader, struct peeker *peeker)
{
    const struct python_layout *layout = &reader->image.layout;
    uint64_t before = now_ns(), cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    size_t steps = 0;
    reader->states.count = 0;
    for (uint64_t interpreter = peek_word(peeker, reader->image.base + reader->image.interpreters);
         interpreter && steps++ < MOST_STATES;
         interpreter = peek_word(peeker, interpreter + layout->interpreter.next)) {
        for (uint64_t state = peek_word(peeker, interpreter + layout->interpreter.threads), next;
             state && steps++ < MOST_STATES; state = next) {
            next = peek_word(peeker, state + layout->thread.next);
            VEC_PUSH(&reader->states, (struct thread_state_entry){
                                          state, peek_word(peeker, state + layout->thread.id)});
        }
    }
    cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cost_ns;
    /* A short list is read whenever a thread is not in it, or new threads would go unseen. */
    reader->list_again_ns = steps < LISTING_ONE_IN ? 0 : before + cost_ns * LISTING_ONE_IN;
}

static bool stack_mentions(const struct moment *moment, uint64_t reach, uint64_t one,
                           uint64_t other)
{
    uint64_t words[EVIDENCE_STEP / sizeof(uint64_t)];
    size_t got = sizeof(words);
    for (uint64_t at = 0; at < MIN(reach, EVIDENCE_REACH) && got == sizeof(words); at += got) {
        got = memory_peek(moment->tid, (moment->sp & ~UINT64_C(7)) + at, words, sizeof(words));
        for (size_t i = 0; i < got / sizeof(*words); i++) {
            if (words[i] == one || words[i] == other)
                return true;
        }
    }
    return false;
}

/*
 * A state has no tid before 3.11, and then only one in its own namespace. But it has the address of
 * the C library's control block, which lies just above the stack in all threads but the first. A
 * thread that has no state would find its neighbour's, so the stack has to bear the choice out.
 */
static uint64_t find_state(const struct python_reader *reader, struct peeker *peeker,
                           const struct moment *moment, struct python_thread *thread)
{
    uint64_t nearest = UINT64_MAX, oldest = 0;
    VEC_FOREACH(state, &reader->states) {
        oldest = state->thread_id;
        nearest = state->thread_id > moment->sp ? MIN(nearest, state->thread_id) : nearest;
    }
    unsigned candidates = 0;
    VEC_FOREACH(state, &reader->states) {
        uint64_t frame = state->thread_id == (nearest == UINT64_MAX ? oldest : nearest)
                             ? current_frame(&reader->image.layout, peeker, *state, &thread->cframe)
                             : 0;
        if (frame && candidates++ < MOST_CANDIDATES &&
            stack_mentions(moment, nearest - moment->sp, state->address, frame)) {
            thread->state = *state;
            return frame;
        }
    }
    return 0;
}

static uint64_t find_frame(struct python_reader *reader, struct peeker *peeker,
                           const struct moment *moment, struct python_thread *thread)
{
    uint64_t frame = current_frame(&reader->image.layout, peeker, thread->state, &thread->cframe);
    if (!frame && thread->rest && !moment->turns) {
        thread->rest--;
        return 0;
    }
    frame = frame ?: find_state(reader, peeker, moment, thread);
    if (!frame && now_ns() >= reader->list_again_ns) {
        list_states(reader, peeker);
        frame = find_state(reader, peeker, moment, thread);
    }
    thread->failures = frame ? 0 : thread->failures + 1;
    thread->rest = MIN(thread->failures / 16, LONGEST_REST);
    return frame;
}

/* False for a chain that is broken, or that comes back to a frame. `*frame` is what is left. */
static bool follow(const struct python_layout *layout, struct peeker *peeker, uint64_t *frame,
                   struct chain *chain)
{
    uint64_t milestone = 0;
    for (chain->count = 0; *frame && chain->count < DEEPEST_STACK;) {
        const uint8_t *bytes = peek(peeker, *frame, frame_size(layout));
        if (!bytes || *frame == milestone)
            return false;
        if (powerof2(chain->count))
            milestone = *frame;
        uint8_t entry = bytes[layout->frame.entry];
        chain->links[chain->count++] = (struct link){
            .address = *frame,
            .code = word_at(bytes, layout->frame.code) & ~UINT64_C(3), /* tagged from 3.14 */
            .instruction = word_at(bytes, layout->frame.instruction),
            .is_entry = layout->minor < 11 || (layout->minor == 11 && entry),
            .is_marker = layout->minor > 11 && entry >= FIRST_C_OWNER};
        *frame = word_at(bytes, layout->frame.previous);
    }
    return true;
}

/* How many of the outermost frames are those of the last capture, called from the same places. */
static size_t count_unchanged(const struct python_thread *thread, const struct chain *chain)
{
    size_t count = 0;
    while (count < MIN(chain->count, thread->last.count)) {
        const struct link *now = &chain->links[chain->count - 1 - count];
        const struct link *then = &thread->last.items[thread->last.count - 1 - count];
        if (now->address != then->address || (!now->is_marker && now->code != then->code))
            break;
        count++;
        if (!now->is_marker && now->instruction != then->instruction)
            break;
    }
    return count;
}

static bool find_offset(const struct python_layout *layout, const struct link *link,
                        struct python_frame *frame)
{
    if (layout->minor < 11) {
        frame->offset = (int32_t)((uint32_t)link->instruction << (layout->minor == 10));
        return frame->offset >= -2;
    }
    uint64_t offset = link->instruction - link->code - layout->code.instructions;
    frame->offset = (int32_t)offset;
    return offset + 2 <= MIN(frame->code->length, INT32_MAX / 4) * 2 + 2;
}

static bool name_frames(struct python_reader *reader, struct peeker *peeker,
                        const struct chain *chain, size_t unchanged, struct python_stack *stack)
{
    const struct python_layout *layout = &reader->image.layout;
    uint64_t now = now_ns();
    for (size_t i = 0; i < chain->count; i++) {
        const struct link *link = &chain->links[i];
        if (!link->is_marker)
            stack->frames[stack->count++] =
                (struct python_frame){codes_recall(&reader->codes, peeker, link->code,
                                                   i + unchanged >= chain->count, now),
                                      0, link->is_entry};
        else if (stack->count)
            stack->frames[stack->count - 1].is_entry = true;
    }
    struct python_frame *frame = stack->frames;
    for (const struct link *link = chain->links; link < chain->links + chain->count; link++) {
        if (link->is_marker)
            continue;
        frame->code = frame->code ?: codes_read(&reader->codes, layout, peeker, link->code, now);
        if (!frame->code || !find_offset(layout, link, frame++))
            return false;
    }
    return true;
}

static void want_state(const struct python_layout *layout, struct peeker *peeker,
                       const struct python_thread *thread)
{
    size_t state_size = MAX(layout->thread.id, layout->thread.frame) + sizeof(uint64_t);
    peek_want(peeker, (struct extent){thread->state.address, state_size});
    if (thread->cframe)
        peek_want(peeker, (struct extent){thread->cframe, sizeof(uint64_t)});
}

static void want_the_same(const struct python_layout *layout, struct peeker *peeker,
                          const struct python_thread *thread)
{
    if (!thread->state.address)
        return;
    want_state(layout, peeker, thread);
    /* From 3.11, callees are pushed above their callers. */
    if (layout->minor >= 11 && thread->last.count) {
        uint64_t top = thread->last.items[0].address;
        peek_want(peeker, (struct extent){top, MIN(-top % (4 * KIB), KIB)});
    }
    VEC_FOREACH(link, &thread->last)
        peek_want(peeker, (struct extent){link->address, frame_size(layout)});
}

/* A thread that is only kept from its CPU may get it back, or another, during a reading. */
static bool has_moved_on(const struct python_layout *layout, struct peeker *peeker,
                         struct python_thread *thread, const struct link *innermost)
{
    peek_init(peeker, peeker->tid);
    want_state(layout, peeker, thread);
    peek_want(peeker, (struct extent){innermost->address, frame_size(layout)});
    uint64_t frame = current_frame(layout, peeker, thread->state, &thread->cframe);
    return frame != innermost->address ||
           peek_word(peeker, frame + layout->frame.instruction) != innermost->instruction;
}

static void forget_threads(struct python_reader *reader)
{
    MAP_FOREACH(slot, &reader->threads) {
        VEC_DEINIT(&((struct python_thread *)slot->pointer)->last);
        free(slot->pointer);
    }
    map_deinit(&reader->threads);
}

struct python_stack *reader_read(struct python_reader *reader, const struct moment *moment)
{
    const struct python_layout *layout = &reader->image.layout;
    if (reader->threads.count > MOST_THREADS)
        forget_threads(reader);
    struct map_slot *slot = map_put(&reader->threads, moment->tid);
    struct python_thread *thread = slot->pointer = slot->pointer ?: NEW(struct python_thread);

    uint64_t began_ns = now_ns();
    struct peeker peeker;
    peek_init(&peeker, moment->tid);
    if (moment->needs_witness)
        peek_want(&peeker, (struct extent){moment->sp, WITNESS_SIZE});
    want_the_same(layout, &peeker, thread);
    uint64_t frame = find_frame(reader, &peeker, moment, thread);
    struct chain chain;
    if (!frame || !follow(layout, &peeker, &frame, &chain)) {
        thread->last.count = 0;
        return NULL;
    }
    const uint8_t *top = moment->needs_witness ? peek(&peeker, moment->sp, WITNESS_SIZE) : NULL;
    struct python_stack *stack = xcalloc(1, sizeof(*stack) + chain.count * sizeof(*stack->frames));
    *stack =
        (struct python_stack){moment->tid, moment->time_ns, top ? witness_of(top) : 0, frame, 0};
    if (!name_frames(reader, &peeker, &chain, count_unchanged(thread, &chain), stack) ||
        (moment->deadline_ns && now_ns() > began_ns + UNBROKEN_NS &&
         has_moved_on(layout, &peeker, thread, chain.links)))
        python_stack_release(&stack);
    VEC_RESERVE(&thread->last, chain.count);
    thread->last.count = chain.count;
    memcpy(thread->last.items, chain.links, chain.count * sizeof(*chain.links));
    return stack;
}

void reader_deinit(struct python_reader *reader)
{
    forget_threads(reader);
    codes_deinit(&reader->codes);
    VEC_DEINIT(&reader->states);
}

void python_stack_release(struct python_stack **stack)
{
    for (size_t i = 0; *stack && i < (*stack)->count; i++)
        code_release((*stack)->frames[i].code);
    free(TAKE(*stack));
}
