#include "agentd/runtime/hotspot/steps.h"

#include "agentd/unwind/evidence.h"

/* Where an interpreter frame keeps things, in words from its frame pointer. */
enum {
    SLOT_RETURN = 1,
    SLOT_LINK = 0,
    SLOT_CALLER_SP = -1,
    SLOT_CALL_SP = -2, /* its own stack pointer while it calls a Java method, and else 0 */
    SLOT_METHOD = -3,
    SLOT_BYTECODE = -8, /* one higher in Java 8, which has no slot for the class */
};

/* The call stub's last argument. */
#define SLOT_THREAD 3
/* Less than a compiled frame and its call take. */
#define CALL_SLACK 24
#define INTERPRETER_SEARCH_WORDS 96
#define STUB_SEARCH_WORDS 512

struct step {
    struct jvm *jvm;
    struct trail *trail;
    struct runtime_walk *walk;
    struct state *state;
    Pb__StackEnd failure;
    uint64_t refused; /* the last return address that was tried */
};

/* 0 if it is not in the copy. */
static uint64_t stack_word(struct step *step, uint64_t address)
{
    uint64_t word = 0;
    if (state_read(step->state, address, &word) == step->state->past_copy)
        step->failure = step->state->past_copy;
    return word;
}

static uint64_t slot_address(uint64_t fp, int slot)
{
    return fp + (uint64_t)slot * WORD;
}

/* 0 if it is not known. */
static uint64_t register_value(const struct step *step, unsigned reg)
{
    return state_knows(step->state, reg) ? step->state->registers.value[reg] : 0;
}

static uint64_t evaluate(struct step *step, struct symbolic symbolic)
{
    uint64_t base = symbolic.kind == SYMBOLIC_UNKNOWN ? 0 : register_value(step, symbolic.base);
    uint64_t sum = base ? base + (uint64_t)symbolic.offset : 0;
    return sum && symbolic.kind == SYMBOLIC_MEMORY ? stack_word(step, sum) : sum;
}

static bool calls_java(const struct jvm *jvm, const struct place *place, uint64_t pc)
{
    return place->kind != PLACE_STUB || pc == jvm->layout.call_stub_return ||
           place->blob->frame_size;
}

static bool is_native_caller(const struct step *step, uint64_t pc)
{
    struct site site = {0};
    return walk_locate(step->walk->walk, pc, true, &site) && !site_is_generated(&site) &&
           evidence_is_return_address(step->walk->walk, pc);
}

/* Only a stub is called from native code. */
static bool return_to(struct step *step, uint64_t pc, uint64_t sp, uint64_t fp, bool from_stub)
{
    struct jvm *jvm = step->jvm;
    if (sp <= state_sp(step->state) - !step->walk->walk->after_call)
        return false;
    const struct place *caller = place_at(jvm, pc, true);
    step->refused = pc;
    if (!(caller ? from_stub || calls_java(jvm, caller, pc)
                 : from_stub && is_native_caller(step, pc)))
        return false;
    step->trail->place = caller;
    step->trail->pc = pc;
    step->trail->java_call = !from_stub;
    runtime_return(step->walk, pc, sp, fp);
    return true;
}

static bool take_way(struct step *step, struct way_out way, bool from_stub)
{
    return way.pc.kind != SYMBOLIC_UNKNOWN &&
           return_to(step, evaluate(step, way.pc), evaluate(step, way.sp), evaluate(step, way.fp),
                     from_stub);
}

static void add_frame(struct step *step, struct frame frame)
{
    runtime_add(step->walk, frame); /* the unwinder ends a stack that is full */
}

static void add_frames(struct step *step, const struct place *place)
{
    for (const struct chain *link = place->frames; link; link = link->outer)
        add_frame(step, link->frame);
}

static bool step_compiled(struct step *step, const struct place *place)
{
    const struct blob *blob = place->blob;
    if (place->kind == PLACE_DEOPTIMIZED) {
        place = place_at(step->jvm, stack_word(step, state_sp(step->state) + blob->saved_pc), true);
        if (!place || place->blob != blob)
            return false;
    }
    bool stepped = take_way(step, place->way, false) ||
                   take_way(step, follow_frame_size(blob->frame_size), false);
    /* A frame that leads nowhere may be that of other code, which has just been replaced. */
    if (stepped || step->failure != END(BAD_RULE) || blob->first_seen_ns < step->jvm->sample_ns)
        add_frames(step, place);
    return stepped;
}

/* NO_BYTECODE if it is no place in that method. During a collection, Java 8 has an index there. */
static uint16_t bytecode_index(const struct method *method, uint64_t pointer)
{
    uint64_t index = pointer < method->code_size ? pointer : pointer - method->code;
    return index < method->code_size ? (uint16_t)index : NO_BYTECODE;
}

static uint64_t bytecode_slot(const struct step *step, uint64_t fp)
{
    return slot_address(fp, SLOT_BYTECODE + (step->jvm->layout.version == 8));
}

/* The method of a whole interpreter frame; NULL if there is no such frame. */
static const struct method *frame_method(struct step *step, uint64_t fp, uint16_t *bytecode)
{
    if (fp % WORD || bytecode_slot(step, fp) < state_sp(step->state) ||
        stack_word(step, slot_address(fp, SLOT_CALLER_SP)) <= fp)
        return NULL;
    const struct method *method =
        method_at(step->jvm, stack_word(step, slot_address(fp, SLOT_METHOD)));
    if (!method)
        return NULL;
    *bytecode = bytecode_index(method, stack_word(step, bytecode_slot(step, fp)));
    return *bytecode != NO_BYTECODE || !method->code_size ? method : NULL;
}

/* A blocked thread shows no frame pointer, and native code need not have saved it. */
static uint64_t find_frame_pointer(struct step *step)
{
    uint16_t bytecode;
    uint64_t fp = state_sp(step->state);
    for (size_t i = 0; i < INTERPRETER_SEARCH_WORDS; i++, fp += WORD) {
        if (layout_heap(&step->jvm->layout, stack_word(step, slot_address(fp, SLOT_RETURN))) &&
            frame_method(step, fp, &bytecode))
            return fp;
    }
    return 0;
}

/*
 * A little of the interpreter runs with no frame, and then rbp is its caller's. Compiled code may
 * have left that alone, so it can be an outer frame's, which shows by being in a call from afar.
 */
static bool is_outer_frame(struct step *step, uint64_t fp)
{
    uint64_t call_sp = stack_word(step, slot_address(fp, SLOT_CALL_SP));
    if ((int64_t)call_sp < 0) /* from Java 22, it is a number of words */
        call_sp = fp + call_sp * WORD;
    return call_sp > state_sp(step->state) + CALL_SLACK;
}

/* While a frame is being filled, what it lacks is still in a register. */
static uint64_t slot_or_register(struct step *step, uint64_t fp, int slot, unsigned reg)
{
    uint64_t address = slot_address(fp, slot);
    return address < state_sp(step->state) ? register_value(step, reg) : stack_word(step, address);
}

static bool step_interpreted(struct step *step, const struct place *place)
{
    if (take_way(step, place->way, false))
        return true;
    bool interrupted = !step->walk->walk->after_call;
    uint64_t fp = register_value(step, RBP) ?: find_frame_pointer(step);
    uint16_t bytecode = 0;
    const struct method *method =
        interrupted && fp >= state_sp(step->state) &&
                bytecode_slot(step, fp) < state_sp(step->state)
            ? method_at(step->jvm, slot_or_register(step, fp, SLOT_METHOD, RBX))
            : frame_method(step, fp, &bytecode);
    if (!method || step->trail->rebuilding)
        return false;
    if (!step->trail->java_call && bytecode_slot(step, fp) >= state_sp(step->state) &&
        is_outer_frame(step, fp))
        return false;
    uint64_t current = interrupted ? register_value(step, R13) : 0;
    if (current - method->code < method->code_size)
        bytecode = (uint16_t)(current - method->code);
    add_frame(step, method_frame(step->jvm, method, bytecode, false));
    return return_to(step, stack_word(step, slot_address(fp, SLOT_RETURN)),
                     slot_or_register(step, fp, SLOT_CALLER_SP, R13),
                     stack_word(step, slot_address(fp, SLOT_LINK)), false);
}

static bool step_entering(struct step *step, const struct place *place)
{
    const struct method *method = method_at(step->jvm, register_value(step, RBX));
    if (method)
        add_frame(step, method_frame(step->jvm, method, 0, false));
    return method && take_way(step, place->way, false);
}

/* Takes a slot that holds the return address of a call to the start of this very stub. */
static bool return_by_slot(struct step *step, uint64_t start, uint64_t slot)
{
    static const uint8_t push_rbp = 0x55;
    uint64_t pc = stack_word(step, slot), target;
    if (!layout_heap(&step->jvm->layout, pc) || !follow_call(step->jvm, pc, &target) ||
        target < start || target > step->state->registers.pc)
        return false;
    bool framed = (uint8_t)runtime_read_u32(step->jvm->guest, target) == push_rbp;
    return return_to(step, pc, slot + WORD,
                     framed ? stack_word(step, slot - WORD) : register_value(step, RBP), true);
}

/* An adapter that aligns the stack has an interpreted caller, which is found by rbp alone. */
static bool return_to_interpreter(struct step *step, uint64_t pc)
{
    const struct place *caller = place_at(step->jvm, pc, true);
    return caller &&
           (caller->kind == PLACE_INTERPRETED || pc == step->jvm->layout.call_stub_return) &&
           return_to(step, pc, state_sp(step->state), register_value(step, RBP), false);
}

static bool step_stub(struct step *step, const struct place *place)
{
    const struct blob *blob = place->blob;
    uint64_t sp = state_sp(step->state), fp = register_value(step, RBP);
    uint64_t start = blob->start + place->stub_offset;
    bool after_call = step->walk->walk->after_call;
    add_frames(step, place);
    if (step->state->registers.pc == step->jvm->layout.call_stub_return && fp)
        step->trail->thread = stack_word(step, slot_address(fp, SLOT_THREAD));
    if (!after_call && (blob->kind == BLOB_THROWER || blob->kind == BLOB_DEOPTIMIZER))
        return false;
    if (blob->kind == BLOB_ADAPTER)
        return take_way(step, place->way, false) ||
               (!after_call && (return_to_interpreter(step, register_value(step, RAX)) ||
                                return_to_interpreter(step, stack_word(step, sp))));
    if (take_way(step, place->way, true) ||
        (after_call && blob->frame_size &&
         take_way(step, follow_frame_size(blob->frame_size), true)) ||
        (fp >= sp && return_by_slot(step, start, fp + WORD)))
        return true;
    for (size_t i = 0; !after_call && i < STUB_SEARCH_WORDS; i++) {
        if (return_by_slot(step, start, sp + i * WORD))
            return true;
    }
    return false;
}

/*
 * A true chain of calls breaks off only where the JVM has gone, or at the stub that stands for the
 * rest of a virtual thread. Any other may have been left over from calls that had ended.
 */
static bool is_broken(const struct step *step)
{
    const struct blob *blob = blob_at(step->jvm, step->refused, step->jvm->sample_ns);
    return !jvm_has_gone(step->jvm) && !(blob && blob->kind == BLOB_STUB && !blob->frame_size);
}

Pb__StackEnd steps_take(struct jvm *jvm, struct trail *trail, struct runtime_walk *walk)
{
    struct step step = {jvm, trail, walk, &walk->walk->state, END(BAD_RULE), 0};
    uint64_t pc = step.state->registers.pc;
    const struct place *place = trail->place;
    if (!place || trail->pc != pc || !walk->walk->after_call) {
        *trail = (struct trail){.thread = trail->thread};
        place = place_at(jvm, pc, walk->walk->after_call);
    }
    if (place && place->kind != PLACE_STUB && !walk->walk->after_call)
        trail->thread = register_value(&step, R15);
    bool stepped = place && (place->kind == PLACE_STUB          ? step_stub(&step, place)
                             : place->kind == PLACE_INTERPRETED ? step_interpreted(&step, place)
                             : place->kind == PLACE_ENTERING    ? step_entering(&step, place)
                                                                : step_compiled(&step, place));
    if (stepped) {
        trail->rebuilding = place->kind == PLACE_STUB && place->blob->kind == BLOB_DEOPTIMIZER;
        trail->sure = trail->sure ?: walk->output->count + 1;
        return STEPPED;
    }
    if (trail->sure && step.failure == END(BAD_RULE) && is_broken(&step))
        walk->output->count = trail->sure - 1;
    if (!walk->output->count)
        add_frame(&step, runtime_frame(jvm->guest, "[unknown Java code]", "", 0, false));
    return step.failure;
}
