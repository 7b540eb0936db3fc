#include "agentd/arch/arch.h"

#include <elf.h>

/* DWARF numbers, which are also the kernel's and the instruction set's. */
enum {
    X0,
    X16 = 16,
    X17,
    X19 = 19,
    FP = 29,
    LR,
    SP,
    PC
};

static void registers_from_perf(const uint64_t *values, bool compat, struct registers *registers)
{
    memcpy(registers->value, values, sizeof(registers->value));
    registers->pc = values[PC];
    registers->known = compat ? 0 : UINT32_MAX;
    registers->compat = compat;
}

static void registers_from_signal(struct cursor *stack, struct registers *registers)
{
    cursor_take(stack, 128 + 176 + 8); /* siginfo_t; ucontext_t to uc_mcontext; fault_address */
    for (size_t i = 0; i < PC; i++)
        registers->value[i] = cursor_u64(stack);
    registers->pc = cursor_u64(stack);
    registers->known = UINT32_MAX;
}

static int32_t signed_field(uint32_t word, unsigned lowest, unsigned width)
{
    return (int32_t)(word << (32 - lowest - width)) >> (32 - width);
}

static void decode_flow(uint32_t word, struct instruction *instruction)
{
    unsigned target = word >> 5 & 31;
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        instruction->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
        instruction->distance = signed_field(word, 0, 26) * 4;
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
        instruction->flow = FLOW_BRANCH; /* b.cond, cbz, cbnz */
        instruction->distance = signed_field(word, 5, 19) * 4;
    } else if ((word & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
        instruction->flow = FLOW_BRANCH;
        instruction->distance = signed_field(word, 5, 14) * 4;
    } else if ((word & 0xfeff0000) == 0xd61f0000) { /* br: linkers' stubs use x16 and x17 */
        instruction->flow = target == X16 || target == X17 ? FLOW_TAIL_CALL : FLOW_COMPUTED_JUMP;
    } else if ((word & 0xfeff0000) == 0xd63f0000) { /* blr */
        instruction->flow = FLOW_COMPUTED_CALL;
    } else if ((word & 0xffff0000) == 0xd65f0000) { /* ret; retaa and retab have SP's number */
        instruction->flow = FLOW_RETURN;
        instruction_add(instruction, EFFECT_SET, LR, target == SP ? LR : target, 0);
    } else if (word >> 16 == 0 || (word & 0xffe0001f) == 0xd4200000) { /* udf, brk */
        instruction->flow = FLOW_STOP;
    }
}

/* As encoded in a pair's instruction. */
enum indexing {
    POST_INDEX = 1,
    NO_INDEX,
    PRE_INDEX
};

static void add_transfer(uint32_t word, unsigned count, enum indexing indexing, int32_t offset,
                         struct instruction *instruction)
{
    bool vector = word >> 26 & 1, loads = word >> 22 & 1;
    unsigned base = word >> 5 & 31;
    for (unsigned i = 0; i < count && !vector; i++) {
        unsigned reg = word >> (10 * i) & 31;
        if (reg != SP) /* here, the zero register */
            instruction_add(instruction, loads ? EFFECT_LOAD : EFFECT_STORE, reg, base,
                            (indexing == POST_INDEX ? 0 : offset) + 8 * (int32_t)i);
    }
    if (indexing == POST_INDEX || indexing == PRE_INDEX)
        instruction_add(instruction, EFFECT_SET, base, base, offset);
}

static void decode_effects(uint32_t word, struct instruction *instruction)
{
    unsigned reg = word & 31;
    int32_t immediate = (int32_t)(word >> 10 & 0xfff);
    if ((word & 0xbf800000) == 0x91000000) { /* add or sub of a number */
        immediate <<= (word >> 22 & 1) * 12;
        instruction_add(instruction, EFFECT_SET, reg, word >> 5 & 31,
                        word >> 30 & 1 ? -immediate : immediate);
    } else if ((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000) {
        instruction_add(instruction, EFFECT_LOSE, reg, 0, 0);    /* the other ways to write sp */
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0 && reg != SP) { /* mov */
        unsigned source = word >> 16 & 31;
        instruction_add(instruction, source == SP ? EFFECT_LOSE : EFFECT_SET, reg, source, 0);
    } else if (word >> 25 == 0x54 || word >> 25 == 0x36 || word >> 25 == 0x56) {
        int32_t size = word >> 25 == 0x56 ? 16 : 8; /* ldp or stp of x, d or q registers */
        add_transfer(word, 2, word >> 23 & 3, signed_field(word, 15, 7) * size, instruction);
    } else if ((word & 0xff800000) == 0xf9000000) { /* ldr or str */
        add_transfer(word, 1, NO_INDEX, immediate * 8, instruction);
    } else if ((word & 0xfba00400) == 0xf8000400) { /* the same, indexed */
        add_transfer(word, 1, word >> 10 & 3, signed_field(word, 12, 9), instruction);
    }
}

static void decode(struct cursor code, struct instruction *instruction)
{
    uint32_t word = cursor_u32(&code);
    *instruction = (struct instruction){.flow = FLOW_NEXT, .size = sizeof(word)};
    decode_flow(word, instruction);
    decode_effects(word, instruction);
}

/* After no call: an optional nop or bti; mov x0, x19; cbnz x0; b. */
static bool starts_context(struct cursor code, size_t at)
{
    struct instruction before;
    cursor_take(&code, at - sizeof(uint32_t));
    decode(code, &before);
    cursor_u32(&code);
    uint32_t word = cursor_u32(&code);
    if ((word & 0xfffff01f) == 0xd503201f)
        word = cursor_u32(&code);
    return before.flow != FLOW_CALL && before.flow != FLOW_COMPUTED_CALL && word == 0xaa1303e0 &&
           (cursor_u32(&code) & 0xff00001f) == 0xb5000000 && cursor_u32(&code) >> 26 == 5;
}

static enum landmark landmark(struct cursor code, size_t at)
{
    /* mov x8, #NUMBER; svc #0 */
    static const uint32_t sigreturn[] = {0xd2801168, 0xd4000001};
    static const uint32_t clone[] = {0xd2801b88, 0xd4000001};
    if (code_search(code, at, 8, sigreturn, sizeof(sigreturn)))
        return LANDMARK_SIGRETURN;
    if (code_search(code, at, 28, clone, sizeof(clone)))
        return LANDMARK_AFTER_CLONE;
    return starts_context(code, at) ? LANDMARK_CONTEXT_START : LANDMARK_NONE;
}

const struct arch arch_aarch64 = {
    .name = "aarch64",
    .machine = EM_AARCH64,
    .word = 8,
    .sp = SP,
    .fp = FP,
    .link = LR,
    .result = X0,
    .callee_saved = REGISTER_BIT(LR) - REGISTER_BIT(X19),
    .signs_return = true,
    .perf_mask = (UINT64_C(2) << PC) - 1,
    .registers_from_perf = registers_from_perf,
    .registers_from_signal = registers_from_signal,
    .decode = decode,
    .call_sizes = {4},
    .landmark = landmark,
    .tail_mask = UINT32_MAX,
    .spin_hint = 0xd503203f, /* yield */
    .system_call = 0xd4000001,
};
