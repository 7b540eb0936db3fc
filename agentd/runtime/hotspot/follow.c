#include "agentd/runtime/hotspot/follow.h"

#define LONGEST_INSTRUCTION 16
#define LEAVE 0xc9
#define STUB_STEPS 1024
#define INTERPRETER_STEPS 12
#define LOOP_STEPS 48
/* No prologue or epilogue has this many instructions in a row that leave the stack pointer alone.
 */
#define QUIET_STEPS 12
/* After a call that has no record, saved registers may have to be restored first. */
#define QUIET_STEPS_AFTER_CALL 48
#define MOST_CODELETS 1024
#define ENTRY_SEARCH 512

static struct symbolic in_register(uint8_t reg, int32_t offset)
{
    return (struct symbolic){SYMBOLIC_SUM, reg, offset};
}

static struct symbolic on_stack(int32_t offset)
{
    return (struct symbolic){SYMBOLIC_MEMORY, RSP, offset};
}

struct way_out follow_frame_size(uint32_t size)
{
    int32_t end = (int32_t)size;
    return (struct way_out){on_stack(end - 8), in_register(RSP, end),
                            end > 8 ? on_stack(end - 16) : in_register(RBP, 0)};
}

/* Takes down a frame of that size, as its epilogue would. */
static struct way_out leave(struct machine *machine, uint32_t size)
{
    int32_t end = (int32_t)MAX(size, WORD);
    struct instruction epilogue = {0};
    if (end > 8)
        instruction_add(&epilogue, EFFECT_LOAD, RBP, RSP, end - 16);
    instruction_add(&epilogue, EFFECT_LOAD, RAX, RSP, end - 8);
    instruction_add(&epilogue, EFFECT_SET, RSP, RSP, end);
    machine_apply(machine, &epilogue);
    const struct symbolic *registers = machine->registers;
    return (struct way_out){registers[RAX], registers[RSP], registers[RBP]};
}

struct run {
    const struct jvm *jvm;
    const struct blob *blob;
    struct machine machine;
    uint64_t at, next;
    uint8_t bytes[LONGEST_INSTRUCTION];
    struct instruction instruction;
};

static void fetch(struct run *run)
{
    run->at = run->next;
    bool read = runtime_read(run->jvm->guest, run->at, run->bytes, sizeof(run->bytes));
    arch_x86_64.decode(cursor_over(run->bytes, read ? sizeof(run->bytes) : 0), &run->instruction);
    run->next += run->instruction.size;
}

/* Takes a jump, or with `branches` one that is forward. False if a jump leaves the blob. */
static bool go_on(struct run *run, bool branches)
{
    uint64_t target = run->at + (uint64_t)run->instruction.distance;
    enum flow flow = run->instruction.flow;
    bool inside = target >= run->blob->code && target < run->blob->end;
    if (inside && (flow == FLOW_JUMP || (flow == FLOW_BRANCH && branches && target > run->at)))
        run->next = target;
    if (flow == FLOW_CALL || flow == FLOW_COMPUTED_CALL)
        machine_call(&run->machine);
    return inside || flow != FLOW_JUMP;
}

static struct way_out after_return(const struct run *run)
{
    const struct symbolic *registers = run->machine.registers;
    return (struct way_out){registers[arch_x86_64.link], registers[RSP], registers[RBP]};
}

/* A jump out of a method comes before its prologue or after its epilogue, unless it throws. */
static struct way_out follow_method(struct run *run, size_t quiet_limit, uint64_t *last)
{
    struct symbolic *sp = &run->machine.registers[RSP];
    bool straight = true, framed = false;
    for (size_t quiet = 0, steps = 0; quiet < quiet_limit && steps < STUB_STEPS; steps++) {
        fetch(run);
        enum flow flow = run->instruction.flow;
        struct symbolic before = *sp;
        if (flow == FLOW_STOP || flow == FLOW_COMPUTED_JUMP)
            break;
        struct symbolic fp = run->machine.registers[RBP];
        machine_apply(&run->machine, &run->instruction);
        if (sp->kind != SYMBOLIC_SUM || sp->base != RSP) { /* `leave`, from a whole frame */
            *sp = before;
            run->machine.registers[RBP] = fp;
            break;
        }
        quiet = sp->offset == before.offset ? quiet + 1 : 0;
        framed = (framed && quiet) || flow == FLOW_CALL || flow == FLOW_COMPUTED_CALL;
        bool returns = flow == FLOW_RETURN || flow == FLOW_TAIL_CALL;
        if (returns || !go_on(run, false)) {
            if (!returns && framed)
                break;
            *last = straight ? run->at : 0;
            return returns ? after_return(run) : leave(&run->machine, 0);
        }
        straight = straight && flow != FLOW_JUMP;
    }
    return leave(&run->machine, run->blob->frame_size);
}

/* It goes on to a method, or with the return address popped into rdx to an exception's handler. */
static struct way_out after_computed_jump(struct run *run)
{
    const struct symbolic *registers = run->machine.registers;
    struct symbolic thrown = registers[RDX], sp = registers[RSP];
    if (thrown.kind == SYMBOLIC_MEMORY && thrown.base == sp.base && thrown.offset + 8 == sp.offset)
        return (struct way_out){thrown, sp, registers[RBP]};
    struct way_out way = leave(&run->machine, 0);
    way.sp = run->blob->kind == BLOB_ADAPTER ? registers[R13] : way.sp;
    return way;
}

/*
 * Taking each forward branch and no backward one gets out of loops. Taking none keeps off the paths
 * of failure, but for those that jump to another stub with the frame still in place.
 */
static struct way_out follow_stub(struct run *run, bool branches)
{
    struct symbolic *fp = &run->machine.registers[RBP], frame = *fp;
    for (size_t steps = 0; steps < STUB_STEPS; steps++) {
        fetch(run);
        enum flow flow = run->instruction.flow;
        /* Saving and restoring all the registers loses track of one that has not changed. */
        if (fp->kind == SYMBOLIC_SUM)
            frame = *fp;
        else if (run->bytes[0] == LEAVE)
            *fp = frame;
        machine_apply(&run->machine, &run->instruction);
        if (flow == FLOW_RETURN || flow == FLOW_TAIL_CALL)
            return after_return(run);
        if (flow == FLOW_COMPUTED_JUMP)
            return after_computed_jump(run);
        if (flow == FLOW_STOP)
            break;
        if (!go_on(run, branches))
            return branches ? leave(&run->machine, 0) : (struct way_out){0};
    }
    return (struct way_out){0};
}

/* Once it has taken its frame down, the interpreter pops the return address and jumps to it. */
static struct way_out follow_interpreter(struct run *run)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    const struct symbolic *registers = run->machine.registers;
    for (size_t steps = 0; steps < INTERPRETER_STEPS; steps++) {
        fetch(run);
        enum flow flow = run->instruction.flow;
        machine_apply(&run->machine, &run->instruction);
        bool extended = run->bytes[0] == 0x41;
        uint8_t operand = run->bytes[extended + 1];
        if (registers[RBP].kind != SYMBOLIC_SUM || registers[RBP].base != RBP)
            break;
        if (flow == FLOW_COMPUTED_JUMP && operand >= 0xe0 && run->instruction.size == extended + 2)
            return (struct way_out){registers[numbers[extended * 8 + (operand & 7)]],
                                    registers[RSP], registers[RBP]};
        if (flow != FLOW_NEXT && flow != FLOW_BRANCH)
            break;
    }
    return (struct way_out){0};
}

struct way_out follow_code(const struct jvm *jvm, const struct blob *blob, uint64_t pc,
                           bool after_call, uint64_t *last)
{
    struct run run = {.jvm = jvm, .blob = blob, .next = pc};
    machine_init(&run.machine, &arch_x86_64);
    *last = 0;
    if (blob->kind == BLOB_METHOD)
        return follow_method(&run, after_call ? QUIET_STEPS_AFTER_CALL : QUIET_STEPS, last);
    if (blob->kind == BLOB_INTERPRETER)
        return follow_interpreter(&run);
    struct run again = run;
    struct way_out way = follow_stub(&run, true);
    return way.pc.kind == SYMBOLIC_UNKNOWN ? follow_stub(&again, false) : way;
}

uint64_t follow_loop(const struct jvm *jvm, const struct blob *blob, uint64_t pc, uint64_t limit)
{
    struct run run = {.jvm = jvm, .blob = blob, .next = pc};
    for (size_t steps = 0; steps < LOOP_STEPS && run.next < limit; steps++) {
        fetch(&run);
        enum flow flow = run.instruction.flow;
        uint64_t target = run.at + (uint64_t)run.instruction.distance;
        if ((flow == FLOW_BRANCH || flow == FLOW_JUMP) && target <= pc && target >= blob->code)
            return target;
        if (flow != FLOW_NEXT && flow != FLOW_BRANCH)
            break;
    }
    return 0;
}

void follow_find_entries(const struct jvm *jvm, struct entry_code entries[MOST_ENTRY_CODES])
{
    static const uint8_t pop[] = {0x58, 0x4c, 0x8d, 0x74,
                                  0xcc}; /* pop rax; lea r14, [rsp+rcx*8.. */
    static const uint8_t push[] = {0x50, 0x55, 0x48, 0x8b, 0xec}; /* push rax; enter */
    uint64_t queue = jvm_u64(jvm, 0, INTERPRETER), at = jvm_u64(jvm, queue, QUEUE_BUFFER);
    uint64_t end = at + jvm_u32(jvm, queue, QUEUE_END);
    for (size_t i = 0, count = 0; i < MOST_CODELETS && at < end && count < MOST_ENTRY_CODES; i++) {
        uint8_t code[ENTRY_SEARCH];
        uint32_t size = jvm_u32(jvm, at, CODELET_SIZE);
        size_t part = MIN(size, sizeof(code));
        part *= runtime_read(jvm->guest, at, code, part);
        const uint8_t *popped = memmem(code, part, pop, sizeof(pop));
        const uint8_t *pushed = memmem(code, part, push, sizeof(push));
        if (popped && pushed > popped)
            entries[count++] = (struct entry_code){at, at + (uint64_t)(popped - code),
                                                   at + (uint64_t)(pushed - code)};
        at += size;
    }
}

bool follow_entry(const struct entry_code entries[MOST_ENTRY_CODES], uint64_t pc,
                  struct way_out *way)
{
    for (const struct entry_code *entry = entries; entry < entries + MOST_ENTRY_CODES; entry++) {
        if (pc < entry->start || pc > entry->push + 2)
            continue;
        *way = (struct way_out){on_stack(pc == entry->push + 2 ? 8 : 0), in_register(R13, 0),
                                in_register(RBP, 0)};
        if (pc > entry->pop && pc <= entry->push)
            way->pc = in_register(RAX, 0);
        return true;
    }
    return false;
}

bool follow_call(const struct jvm *jvm, uint64_t address, uint64_t *target)
{
    struct __attribute__((packed)) {
        uint16_t move; /* mov r10, TARGET */
        uint64_t target;
        uint8_t prefix, opcode, operand;
    } far;
    struct __attribute__((packed)) {
        uint8_t opcode;
        int32_t distance;
    } near;
    *target = 0;
    if (!runtime_read(jvm->guest, address - sizeof(far), &far, sizeof(far)))
        return false;
    if (far.opcode == 0xff && far.operand >> 3 == 0xd0 >> 3) { /* call REGISTER */
        *target = far.move == 0xba49 ? far.target : 0;
        return true;
    }
    memcpy(&near, (uint8_t *)(&far + 1) - sizeof(near), sizeof(near));
    *target = address + (uint64_t)near.distance;
    return near.opcode == 0xe8;
}
