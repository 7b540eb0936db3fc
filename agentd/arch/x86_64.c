#include "agentd/arch/arch.h"

#include <elf.h>

/* DWARF numbers. */
enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RETURN
};
enum {
    EAX,
    ECX,
    EDX,
    EBX,
    ESP,
    EBP,
    ESI,
    EDI,
    RETURN_32
};
enum {
    NO_BASE = 0xff,
    RIP = 0xfe
};

/* The kernel's order: ax, bx, cx, dx, si, di, bp, sp and ip; then, from bit 16, r8 to r15. */
#define PERF_MASK 0xff01ff

static void registers_from_perf(const uint64_t *values, bool compat, struct registers *registers)
{
    static const uint8_t numbers[2][8] = {{RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP},
                                          {EAX, EBX, ECX, EDX, ESI, EDI, EBP, ESP}};
    uint64_t mask = compat ? UINT32_MAX : UINT64_MAX;
    for (size_t i = 0; i < 8; i++) {
        registers->value[numbers[compat][i]] = values[i] & mask;
        registers->value[R8 + i] = values[9 + i];
    }
    registers->pc = values[8];
    registers->known = compat ? 0xff : 0xffff;
    registers->compat = compat;
    /* Some kernels do not save these on entry, and report -1 for each. */
    if ((registers->value[RBX] & registers->value[R12] & registers->value[R15]) == UINT64_MAX)
        registers->known &= ~(arch_x86_64.callee_saved & ~REGISTER_BIT(RBP));
}

static void registers_from_signal(struct cursor *stack, struct registers *registers)
{
    static const uint8_t order[] = {R8,  R9,  R10, R11, R12, R13, R14, R15,
                                    RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP};
    cursor_take(stack, 40); /* ucontext_t, up to uc_mcontext */
    for (size_t i = 0; i < COUNT_OF(order); i++)
        registers->value[order[i]] = cursor_u64(stack);
    registers->pc = cursor_u64(stack);
    registers->known = 0xffff;
}

/*
 * What follows each opcode:
 *   .  nothing      m  ModRM           B  ModRM, 1 byte    Z  ModRM, 2 or 4 bytes
 *   b  1 byte       w  2 bytes         d  4 bytes          z  2 or 4 bytes
 *   o  8 bytes      v  2, 4 or 8       t  ModRM, and an immediate if it is `test`
 * and what is no opcode:
 *   p  a prefix     r  REX             V  an escape        x  invalid, a trap, or not followed
 */
/* clang-format off */
static const char one_byte_forms[] =
    "mmmmbzxxmmmmbzxV" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "rrrrrrrrrrrrrrrr" "................" "xxVmppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.VVBZx.xxxbxx" "mmmmxxx.mmmmmmmm" "bbbbbbbbddxb...." "pxppx.tt......mm";
static const char two_byte_forms[] =
    "mmmmx..x..xxxm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "...mBmxx..xmBmmm" "mmmmmmmmmxBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmx";
/* clang-format on */

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8
};

struct encoding {
    unsigned opcode; /* its map is above the low byte */
    uint8_t rex;
    bool narrow;       /* 16-bit operands */
    bool in_memory;    /* the operand is at base + displacement, and else is `base` itself */
    uint8_t extension; /* ModRM's middle field, as a part of the opcode */
    uint8_t reg, base;
    int32_t displacement, immediate;
};

static uint8_t register_number(unsigned bits, bool extended)
{
    static const uint8_t numbers[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI};
    return extended ? (uint8_t)(R8 + (bits & 7)) : numbers[bits & 7];
}

static int32_t read_signed(struct cursor *code, size_t size)
{
    if (size == 1)
        return (int8_t)cursor_u8(code);
    if (size == 4)
        return (int32_t)cursor_u32(code);
    cursor_take(code, size);
    return 0;
}

/* After 0x0f, or the first byte of a VEX or EVEX prefix. */
static unsigned read_escaped_opcode(struct cursor *code, uint8_t escape)
{
    unsigned byte = cursor_u8(code), map = 1;
    if (escape == 0x0f && byte != 0x38 && byte != 0x3a)
        return 0x100 | byte;
    if (escape == 0x0f) {
        map = byte == 0x38 ? 2 : 3;
    } else if (escape != 0xc5) {
        map = byte & 7;
        cursor_take(code, escape == 0x62 ? 2 : 1);
    }
    return map << 8 | cursor_u8(code);
}

/* Returns the opcode's form. */
static int read_opcode(struct cursor *code, struct encoding *encoding)
{
    uint8_t byte = cursor_u8(code);
    for (; one_byte_forms[byte] == 'p' || one_byte_forms[byte] == 'r'; byte = cursor_u8(code)) {
        encoding->rex = one_byte_forms[byte] == 'r' ? byte : 0;
        encoding->narrow |= byte == 0x66;
    }
    encoding->opcode = byte;
    if (one_byte_forms[byte] != 'V')
        return one_byte_forms[byte];
    encoding->opcode = read_escaped_opcode(code, byte);
    unsigned map = encoding->opcode >> 8;
    if (map == 1)
        return two_byte_forms[encoding->opcode & 0xff];
    return map == 0 ? 'x' : map == 3 ? 'B' : 'm';
}

static void read_operand(struct cursor *code, struct encoding *encoding)
{
    unsigned modrm = cursor_u8(code), mode = modrm >> 6, base = modrm & 7;
    encoding->extension = modrm >> 3 & 7;
    encoding->reg = register_number(modrm >> 3, encoding->rex & REX_R);
    encoding->in_memory = mode != 3;
    bool scaled = encoding->in_memory && base == 4, indexed = false;
    if (scaled) {
        unsigned sib = cursor_u8(code);
        indexed = register_number(sib >> 3, encoding->rex & REX_X) != RSP;
        base = sib & 7;
    }
    encoding->base = indexed ? NO_BASE : register_number(base, encoding->rex & REX_B);
    if (mode == 0 && base == 5) {
        encoding->base = scaled ? NO_BASE : RIP;
        mode = 2;
    }
    encoding->displacement = read_signed(code, mode == 1 ? 1 : mode == 2 ? 4 : 0);
}

static size_t immediate_size(int form, const struct encoding *encoding)
{
    size_t operand = encoding->narrow && !(encoding->rex & REX_W) ? 2 : 4;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'd':
        return 4;
    case 'o':
        return 8;
    case 'z':
    case 'Z':
        return operand;
    case 'v':
        return encoding->rex & REX_W ? 8 : operand;
    case 't':
        return encoding->extension > 1 ? 0 : encoding->opcode == 0xf6 ? 1 : operand;
    default:
        return 0;
    }
}

static enum flow flow_of(const struct encoding *encoding)
{
    switch (encoding->opcode) {
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
    case 0x180 ... 0x18f:
        return FLOW_BRANCH;
    case 0xc2:
    case 0xc3:
        return FLOW_RETURN;
    case 0xe8:
        return FLOW_CALL;
    case 0xe9:
    case 0xeb:
        return FLOW_JUMP;
    case 0xff:
        if (encoding->extension == 4)
            return encoding->base == RIP ? FLOW_TAIL_CALL : FLOW_COMPUTED_JUMP;
        return encoding->extension == 2 ? FLOW_COMPUTED_CALL : FLOW_NEXT;
    default:
        return FLOW_NEXT;
    }
}

static void add_pop(struct instruction *instruction, unsigned reg)
{
    instruction_add(instruction, EFFECT_LOAD, reg, RSP, 0);
    instruction_add(instruction, EFFECT_SET, RSP, RSP, 8);
}

static void add_stack_effects(const struct encoding *encoding, struct instruction *instruction)
{
    unsigned reg = register_number(encoding->opcode, encoding->rex & REX_B);
    switch (encoding->opcode) {
    case 0x50 ... 0x57:
        instruction_add(instruction, EFFECT_STORE, reg, RSP, -8);
        instruction_add(instruction, EFFECT_SET, RSP, RSP, -8);
        break;
    case 0x58 ... 0x5f:
        add_pop(instruction, reg);
        break;
    case 0xff:
        if (instruction->flow == FLOW_TAIL_CALL)
            add_pop(instruction, RETURN);
        if (encoding->extension != 6)
            break;
        __attribute__((fallthrough));
    case 0x68: /* pushes and pops of other things */
    case 0x6a:
    case 0x9c:
        instruction_add(instruction, EFFECT_SET, RSP, RSP, -8);
        break;
    case 0x8f:
    case 0x9d:
        instruction_add(instruction, EFFECT_SET, RSP, RSP, 8);
        break;
    case 0xc9: /* leave */
        instruction_add(instruction, EFFECT_SET, RSP, RBP, 0);
        add_pop(instruction, RBP);
        break;
    default:
        if (instruction->flow == FLOW_RETURN)
            add_pop(instruction, RETURN);
    }
}

static void add_register_effects(const struct encoding *encoding, struct instruction *instruction)
{
    unsigned opcode = encoding->opcode, reg = encoding->reg, base = encoding->base;
    bool followed = (encoding->rex & REX_W) && base <= R15, in_memory = encoding->in_memory;
    bool arithmetic = opcode < 0x38 && (opcode & 5) == 1;
    int32_t offset = encoding->displacement;
    if (opcode == 0x8b || opcode == 0x8d) { /* mov to a register, lea */
        enum effect_kind kind = opcode == 0x8b && in_memory ? EFFECT_LOAD : EFFECT_SET;
        instruction_add(instruction, followed ? kind : EFFECT_LOSE, reg, base, offset);
    } else if (arithmetic && (opcode & 2)) {
        instruction_add(instruction, EFFECT_LOSE, reg, 0, 0);
    } else if (in_memory) {
        if (opcode == 0x89 && followed)
            instruction_add(instruction, EFFECT_STORE, reg, base, offset);
    } else if (opcode == 0x89) {
        instruction_add(instruction, followed ? EFFECT_SET : EFFECT_LOSE, base, reg, 0);
    } else if ((opcode == 0x81 || opcode == 0x83) && encoding->extension != 7) {
        bool adds = encoding->extension == 0, subtracts = encoding->extension == 5;
        offset = (int32_t)(subtracts ? -(int64_t)encoding->immediate : encoding->immediate);
        instruction_add(instruction, followed && (adds || subtracts) ? EFFECT_SET : EFFECT_LOSE,
                        base, base, offset);
    } else if (arithmetic || opcode == 0x87 ||
               opcode == 0xc7) { /* with xchg, and mov of a number */
        instruction_add(instruction, EFFECT_LOSE, base, 0, 0);
        if (opcode == 0x87)
            instruction_add(instruction, EFFECT_LOSE, reg, 0, 0);
    }
}

static void decode(struct cursor code, struct instruction *instruction)
{
    code = cursor_over(code.at, MIN(cursor_left(&code), 15));
    const uint8_t *start = code.at;
    struct encoding encoding = {0};
    int form = read_opcode(&code, &encoding);
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't')
        read_operand(&code, &encoding);
    encoding.immediate = read_signed(&code, immediate_size(form, &encoding));
    *instruction = (struct instruction){.flow = FLOW_STOP};
    if (form == 'x' || code.failed)
        return;
    instruction->flow = flow_of(&encoding);
    instruction->size = (uint8_t)(code.at - start);
    instruction->distance = (int64_t)encoding.immediate + instruction->size;
    add_stack_effects(&encoding, instruction);
    add_register_effects(&encoding, instruction);
}

#define FOUND(before, bytes) code_search(code, at, before, bytes, sizeof(bytes) - 1)

static enum landmark landmark(struct cursor code, size_t at)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall. In the call, the pc is just after these. */
    static const char sigreturn[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
    if (FOUND(9, sigreturn))
        return LANDMARK_SIGRETURN;
    /* An optional endbr64; mov %rbx, %rsp; and a load or a pop of the next context. */
    at += FOUND(0, "\xf3\x0f\x1e\xfa") ? 4 : 0;
    if (FOUND(0, "\x48\x89\xdc\x48\x8b\x3c\x24") || FOUND(0, "\x48\x89\xdc\x5f"))
        return LANDMARK_CONTEXT_START;
    /* syscall and a test of its result (glibc's, musl's), after a mov of SYS_clone or SYS_clone3.
     */
    if ((FOUND(13, "\x0f\x05\x48\x85\xc0") || FOUND(21, "\x0f\x05\x85\xc0")) &&
        (FOUND(64, "\xb8\x38\0\0\0") || FOUND(64, "\x31\xc0\xb0\x38") ||
         FOUND(64, "\xb8\xb3\x01\0\0")))
        return LANDMARK_AFTER_CLONE;
    return LANDMARK_NONE;
}

static const struct arch i386_on_x86_64 = {
    .name = "i386",
    .machine = EM_386,
    .word = 4,
    .sp = ESP,
    .fp = EBP,
    .link = RETURN_32,
    .result = EAX,
    .call_pushes = 4,
    .callee_saved = REGISTER_BIT(EBX) | REGISTER_BIT(EBP) | REGISTER_BIT(ESI) | REGISTER_BIT(EDI),
};

const struct arch arch_x86_64 = {
    .name = "x86_64",
    .machine = EM_X86_64,
    .word = 8,
    .sp = RSP,
    .fp = RBP,
    .link = RETURN,
    .result = RAX,
    .call_pushes = 8,
    .callee_saved = REGISTER_BIT(RBX) | REGISTER_BIT(RBP) | REGISTER_BIT(R12) | REGISTER_BIT(R13) |
                    REGISTER_BIT(R14) | REGISTER_BIT(R15),
    .compat = &i386_on_x86_64,
    .perf_mask = PERF_MASK,
    .registers_from_perf = registers_from_perf,
    .registers_from_signal = registers_from_signal,
    .decode = decode,
    .call_sizes = {5, 2, 3, 6, 4, 7},
    .landmark = landmark,
    .tail_mask = 0xffff0000,
    .spin_hint = 0x90f30000, /* pause */
    .system_call = 0x050f0000,
};
